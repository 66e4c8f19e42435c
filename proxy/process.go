package proxy

import (
	"os"
	"os/exec"
	"sync/atomic"
	"time"

	"github.com/crosstalk/crosstalk/internal/spawn"
	"github.com/crosstalk/crosstalk/proxy/traffic"
)

// grace is how long a server gets for each polite way of ending it.
const grace = time.Second

// process is a stdio server and whatever it starts.
type process struct {
	stdin, stdout *os.File
	tree          spawn.Tree
	stopping      atomic.Bool
	exited        chan struct{}
	err           error // set before exited is closed
}

// startProcess makes its own pipes, since those of exec.Cmd close when the
// process exits, and lose what has not been read.
func startProcess(opts StdioOptions) (_ *process, err error) {
	var ours, theirs [3]*os.File
	defer func() {
		for i := range theirs {
			theirs[i].Close()
			if err != nil {
				ours[i].Close()
			}
		}
	}()
	for i := range ours {
		if ours[i], theirs[i], err = os.Pipe(); err != nil {
			return nil, err
		}
	}
	ours[0], theirs[0] = theirs[0], ours[0]

	cmd := exec.Command(opts.Command[0], opts.Command[1:]...)
	cmd.Env = append(os.Environ(), opts.Env...)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = theirs[0], theirs[1], theirs[2]
	p := &process{stdin: ours[0], stdout: ours[1], exited: make(chan struct{})}
	if p.tree, err = spawn.Start(cmd); err != nil {
		return nil, err
	}
	logged := make(chan struct{})
	go func() {
		defer close(logged)
		spawn.CopyLog(opts.Stderr, ours[2], opts.Recorder.LogRedactor())
	}()
	go func() {
		defer close(p.exited)
		p.err = cmd.Wait()
		// What it leaves behind would hold its pipes open for ever.
		p.tree.Kill()
		closeLog := time.AfterFunc(grace, func() { ours[2].Close() })
		<-logged
		closeLog.Stop()
		ours[2].Close()
	}()
	return p, nil
}

func (p *process) exitsWithin(d time.Duration) bool {
	select {
	case <-p.exited:
		return true
	case <-time.After(d):
		return false
	}
}

// stop ends a process whose input is closed.
func (p *process) stop() {
	if !p.exitsWithin(grace) {
		p.tree.Terminate()
		if !p.exitsWithin(grace) {
			p.tree.Kill()
		}
	}
	<-p.exited
	p.stdout.Close()
}

// cause says why the process's output has ended.
func (p *process) cause() traffic.Cause {
	switch {
	case p.stopping.Load():
		return traffic.ClientLeft
	case p.exitsWithin(2*grace) && p.err != nil:
		return traffic.Broken
	}
	return traffic.ServerEnded
}
