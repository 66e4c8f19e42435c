package proxy

import (
	"bytes"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"sync"

	"github.com/rs/zerolog"

	"github.com/crosstalk/crosstalk/internal/wire"
	"github.com/crosstalk/crosstalk/proxy/traffic"
)

// StdioOptions configures StartStdio. Command and Recorder are required.
type StdioOptions struct {
	// Command is the server's program and its arguments.
	Command []string
	// Env holds NAME=value entries to add to this process's environment.
	Env []string
	// Caller is the user of this process, from [traffic.Recorder.Local].
	Caller *traffic.Credential
	// Stderr gets the server's standard error, line by line and redacted; nil discards it.
	Stderr   io.Writer
	Recorder *traffic.Recorder
	Log      zerolog.Logger
}

// Stdio is a tapped stdio server. Write feeds its standard input and Read drains
// its standard output; each line is recorded as it passes.
type Stdio struct {
	tap
	caller  *traffic.Credential
	session string
	stream  uint64 // the exchange of the server's output
	process *process

	writing sync.Mutex
	input   lines
	reading sync.Mutex
	output  lines
	ended   bool
	cut     bool // the last line was cut short by Close
}

// StartStdio starts a server in a process group of its own. The caller must Close it.
func StartStdio(opts StdioOptions) (*Stdio, error) {
	if opts.Recorder == nil {
		return nil, errNoRecorder
	}
	if len(opts.Command) == 0 || opts.Command[0] == "" {
		return nil, errors.New("there is no server command\nhint: give the program and its arguments, as in: node server.js")
	}
	s := &Stdio{tap: tap{rec: opts.Recorder, log: opts.Log}, caller: opts.Caller, session: traffic.Fingerprint(rand.Text())}
	var err error
	if s.process, err = startProcess(opts); err != nil {
		return nil, fmt.Errorf("cannot start the server: %w\nhint: check that %s is a program on the PATH, or give its path", err, opts.Command[0])
	}
	opening := s.request(http.MethodGet)
	s.stream = opening.Exchange
	s.rec.Record(opening)
	s.rec.Record(&traffic.Event{Kind: traffic.KindResponse, Exchange: s.stream, Status: http.StatusOK, Session: s.session})
	return s, nil
}

func (s *Stdio) request(method string) *traffic.Event {
	return &traffic.Event{Kind: traffic.KindRequest, Exchange: s.rec.NextExchange(), Transport: traffic.Stdio, Method: method, Path: "/", Caller: s.caller, Session: s.session}
}

// Write sends bytes to the server.
func (s *Stdio) Write(b []byte) (int, error) {
	s.writing.Lock()
	defer s.writing.Unlock()
	s.input.feed(b, s.sent)
	return s.process.stdin.Write(b)
}

func (s *Stdio) sent(line []byte, tooLarge bool) {
	e := s.request(http.MethodPost)
	if tooLarge {
		s.unreadable(wire.ErrTooLarge)
	} else if s.fill(e, line); isText(e.Body) {
		s.gap("the client sent a line that is not JSON", "have it send one JSON-RPC message on each line")
	}
	s.rec.Record(e)
	s.rec.Record(&traffic.Event{Kind: traffic.KindResponse, Exchange: e.Exchange, Status: http.StatusAccepted, Session: s.session, Done: true})
}

// Read returns bytes from the server, and io.EOF once it has ended or been closed.
func (s *Stdio) Read(b []byte) (int, error) {
	s.reading.Lock()
	defer s.reading.Unlock()
	if s.ended {
		return 0, io.EOF
	}
	n, err := s.process.stdout.Read(b)
	s.output.feed(b[:n], s.received)
	if err != nil {
		s.end()
		if errors.Is(err, os.ErrClosed) {
			err = io.EOF
		}
	}
	return n, err
}

func (s *Stdio) received(line []byte, tooLarge bool) {
	e := &traffic.Event{Kind: traffic.KindMessage, Exchange: s.stream}
	if tooLarge {
		s.unreadable(wire.ErrTooLarge)
	} else if s.fill(e, line); isText(e.Body) && !s.cut {
		s.gap("the server printed a line that is not JSON", "have it log to standard error, and keep standard output for MCP")
	}
	if len(e.Body) > 0 {
		s.rec.Record(e)
	}
}

// end records the end of the server's output. The caller holds s.reading.
func (s *Stdio) end() {
	if s.ended {
		return
	}
	s.ended = true
	cause := s.process.cause()
	s.cut = cause == traffic.ClientLeft
	s.output.finish(s.received)
	s.rec.Record(&traffic.Event{Kind: traffic.KindClose, Exchange: s.stream, Cause: cause})
}

// CloseWrite closes the server's standard input, which asks it to exit.
func (s *Stdio) CloseWrite() error {
	// A Write that is stuck must not hold this up; closing is what frees it.
	if s.writing.TryLock() {
		s.input.finish(s.sent)
		s.writing.Unlock()
	}
	if err := s.process.stdin.Close(); !errors.Is(err, os.ErrClosed) {
		return err
	}
	return nil
}

// Wait waits for the server to exit, and returns an *exec.ExitError if it failed.
// What it wrote can still be read.
func (s *Stdio) Wait() error {
	<-s.process.exited
	return s.process.err
}

// Close ends the server and every process that it started: by closing its input,
// then by asking, then by force. Calling it again does no harm.
func (s *Stdio) Close() error {
	s.process.stopping.Store(true)
	err := s.CloseWrite()
	s.process.stop()
	s.reading.Lock()
	defer s.reading.Unlock()
	s.end()
	return err
}

// lines cuts a stream into lines of bounded size, and skips blank ones.
type lines struct {
	partial  []byte
	tooLarge bool
}

func (l *lines) feed(chunk []byte, emit func(line []byte, tooLarge bool)) {
	for len(chunk) > 0 {
		part, rest, whole := bytes.Cut(chunk, []byte("\n"))
		chunk = rest
		if l.tooLarge = l.tooLarge || len(l.partial)+len(part) > wire.MaxMessage; l.tooLarge {
			l.partial = nil
		} else if whole && len(l.partial) == 0 {
			l.partial = part
		} else {
			l.partial = append(l.partial, part...)
		}
		if whole {
			l.finish(emit)
		}
	}
}

func (l *lines) finish(emit func(line []byte, tooLarge bool)) {
	if l.tooLarge || len(bytes.TrimSpace(l.partial)) > 0 {
		emit(l.partial, l.tooLarge)
	}
	*l = lines{}
}
