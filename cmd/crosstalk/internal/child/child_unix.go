//go:build !windows

package child

import (
	"os"
	"syscall"

	"golang.org/x/sys/unix"
)

// prepare gives an unattended command a process group of its own, so that a
// signal reaches the tests behind a wrapper such as npm or make too. On a
// terminal it must stay in ours, or it could not read from it.
func (p *Process) prepare() {
	if tty, err := os.Open("/dev/tty"); err == nil {
		defer tty.Close()
		foreground, err := unix.IoctlGetInt(int(tty.Fd()), unix.TIOCGPGRP)
		p.attended = err == nil && foreground == syscall.Getpgrp()
	}
	p.cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: !p.attended}
}

// signal fails only if the command has ended, which Wait is about to see.
func (p *Process) signal(sig os.Signal) {
	if number, ok := sig.(syscall.Signal); ok && !p.attended {
		_ = syscall.Kill(-p.cmd.Process.Pid, number)
		return
	}
	_ = p.cmd.Process.Signal(sig)
}
