//go:build unix

package spawn

import (
	"os/exec"
	"syscall"
)

// Tree is a process group.
type Tree int

// Start starts cmd as the root of a tree.
func Start(cmd *exec.Cmd) (Tree, error) {
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	if err := cmd.Start(); err != nil {
		return 0, err
	}
	return Tree(cmd.Process.Pid), nil
}

// Terminate asks every process to end. A signal fails only if the group is gone already.
func (t Tree) Terminate() { _ = syscall.Kill(-int(t), syscall.SIGTERM) }

// Kill ends every process that is left.
func (t Tree) Kill() { _ = syscall.Kill(-int(t), syscall.SIGKILL) }
