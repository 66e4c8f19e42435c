package child

import "os"

// prepare leaves the command on our console, whose events reach all its processes.
func (p *Process) prepare() { p.attended = true }

// signal fails only if the command has ended, which Wait is about to see.
func (p *Process) signal(sig os.Signal) {
	if sig == os.Kill {
		_ = p.cmd.Process.Kill()
	}
}
