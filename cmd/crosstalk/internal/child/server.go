package child

import (
	"io"
	"os"
	"os/exec"
	"sync"
	"time"

	"github.com/crosstalk/crosstalk/internal/spawn"
)

// serverGrace is how long a server has to end after it was asked to.
const serverGrace = 5 * time.Second

// Server is a server in the background, with whatever it starts.
type Server struct {
	tree spawn.Tree
	// exited is closed when the first process has ended, and silent when no
	// process is left that could write to the log.
	exited, silent chan struct{}
	state          *os.ProcessState
	stop           sync.Once
}

// StartServer starts cmd, and sends each line that it prints through redact to log.
func StartServer(cmd *exec.Cmd, log io.Writer, redact func(string) string) (*Server, error) {
	// With a pipe of exec.Cmd's own, Wait would also wait for the server's children.
	ours, theirs, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	defer theirs.Close()
	cmd.Stdout, cmd.Stderr = theirs, theirs
	s := &Server{exited: make(chan struct{}), silent: make(chan struct{})}
	if s.tree, err = spawn.Start(cmd); err != nil {
		ours.Close()
		return nil, err
	}
	go func() {
		defer close(s.silent)
		defer ours.Close()
		spawn.CopyLog(log, ours, redact)
	}()
	go func() {
		defer close(s.exited)
		_ = cmd.Wait() // the state says the same
		s.state = cmd.ProcessState
	}()
	return s, nil
}

// Exited is closed once the command has ended.
func (s *Server) Exited() <-chan struct{} { return s.exited }

// State says how the command ended, as in "exit status 1". It waits for that.
func (s *Server) State() string {
	<-s.exited
	return s.state.String()
}

// Stop asks every process to end, and kills those that take too long or are
// still there when hurry is closed. Only the first call acts, and the others wait for it.
func (s *Server) Stop(hurry <-chan struct{}) {
	s.stop.Do(func() {
		s.tree.Terminate()
		s.await(serverGrace, hurry)
		s.tree.Kill()
		// A process that has left the tree may keep the log open for ever.
		s.await(time.Second/2, nil)
	})
}

func (s *Server) await(limit time.Duration, hurry <-chan struct{}) {
	overdue := time.After(limit)
	for _, done := range []chan struct{}{s.exited, s.silent} {
		select {
		case <-done:
		case <-overdue:
			return
		case <-hurry:
			return
		}
	}
}
