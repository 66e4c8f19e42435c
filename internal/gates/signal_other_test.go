//go:build gates && !unix

package gates

import "os/exec"

// The install scripts need Unix, so elsewhere the gates only have to compile and skip.

func ownGroup(*exec.Cmd) {}

func interrupt(cmd *exec.Cmd) { killGroup(cmd) }

func killGroup(cmd *exec.Cmd) { _ = cmd.Process.Kill() }
