//go:build !windows

package main

import (
	"os/exec"
	"syscall"
)

// detach takes a job off the terminal that the tests may be run from, as in CI.
func detach(cmd *exec.Cmd) { cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true} }
