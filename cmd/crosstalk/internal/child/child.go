// Package child runs the user's test command as if it had been started directly:
// on the same standard streams, and with each stop signal reaching it once.
package child

import (
	"os"
	"os/exec"
)

// Process is a running command.
type Process struct {
	cmd *exec.Cmd
	// attended means that the command shares a terminal, which itself sends
	// Ctrl-C to every process on it.
	attended bool
}

// Start starts command with env added to the environment.
func Start(command, env []string) (*Process, error) {
	p := &Process{cmd: exec.Command(command[0], command[1:]...)}
	p.cmd.Env = append(os.Environ(), env...)
	p.cmd.Stdin, p.cmd.Stdout, p.cmd.Stderr = os.Stdin, os.Stdout, os.Stderr
	p.prepare()
	return p, p.cmd.Start()
}

// Wait passes signals on until the command ends, and returns how it ended. The
// third signal kills it.
func (p *Process) Wait(signals <-chan os.Signal) error {
	ended := make(chan error, 1)
	go func() { ended <- p.cmd.Wait() }()
	for count := 1; ; count++ {
		select {
		case err := <-ended:
			return err
		case sig := <-signals:
			if count >= 3 {
				sig = os.Kill
			}
			if !p.attended || sig != os.Interrupt {
				p.signal(sig)
			}
		}
	}
}
