//go:build unix

package proxy

import (
	"os/exec"
	"syscall"
)

// tree is a process group.
type tree int

func startTree(cmd *exec.Cmd) (tree, error) {
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	if err := cmd.Start(); err != nil {
		return 0, err
	}
	return tree(cmd.Process.Pid), nil
}

// A signal fails only if the group is gone already.

func (t tree) terminate() { _ = syscall.Kill(-int(t), syscall.SIGTERM) }
func (t tree) kill()      { _ = syscall.Kill(-int(t), syscall.SIGKILL) }

// release kills what is left once the first process has exited.
func (t tree) release() { t.kill() }
