// Package child runs the user's own programs. A test command runs as if it had
// been started directly: on the same standard streams, and with each stop signal
// reaching it once. A server runs in the background, and leaves nothing behind.
package child

import (
	"os"
	"os/exec"
	"time"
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

// grace is how long the command has to end after a signal.
const grace = 10 * time.Second

// Wait passes a signal on, and returns how the command ended. A second signal
// kills it, as does taking too long over the first.
func (p *Process) Wait(signals <-chan os.Signal) error {
	ended := make(chan error, 1)
	go func() { ended <- p.cmd.Wait() }()
	for overdue := (<-chan time.Time)(nil); ; {
		select {
		case err := <-ended:
			return err
		case <-overdue:
			p.signal(os.Kill)
		case sig := <-signals:
			if overdue != nil {
				sig = os.Kill
			}
			if overdue = time.After(grace); !p.attended || sig != os.Interrupt {
				p.signal(sig)
			}
		}
	}
}
