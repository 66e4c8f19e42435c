package spawn

import (
	"os/exec"
	"sync"
	"unsafe"

	"golang.org/x/sys/windows"
)

// Tree is a job object, whose processes end when it is closed.
type Tree struct{ close func() }

// Start starts cmd as the root of a tree.
func Start(cmd *exec.Cmd) (Tree, error) {
	job, err := windows.CreateJobObject(nil, nil)
	if err != nil {
		return Tree{}, err
	}
	t := Tree{close: sync.OnceFunc(func() { _ = windows.CloseHandle(job) })}
	var limits windows.JOBOBJECT_EXTENDED_LIMIT_INFORMATION
	limits.BasicLimitInformation.LimitFlags = windows.JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE
	_, err = windows.SetInformationJobObject(job, windows.JobObjectExtendedLimitInformation, uintptr(unsafe.Pointer(&limits)), uint32(unsafe.Sizeof(limits)))
	if err == nil {
		err = cmd.Start()
	}
	if err != nil {
		t.close()
		return Tree{}, err
	}
	var assigned error
	err = cmd.Process.WithHandle(func(handle uintptr) { assigned = windows.AssignProcessToJobObject(job, windows.Handle(handle)) })
	if err != nil || assigned != nil {
		// It has exited already, or may not join a job; then only it can be ended.
		t.close()
		t.close = func() { _ = cmd.Process.Kill() }
	}
	return t, nil
}

// Terminate is Kill: Windows has no way to ask a process without a console of its own to end.
func (t Tree) Terminate() { t.close() }

// Kill ends every process that is left.
func (t Tree) Kill() { t.close() }
