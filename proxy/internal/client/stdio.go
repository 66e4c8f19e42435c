package client

import (
	"bufio"
	"errors"
	"io"
	"net/http"
	"sync"

	"github.com/crosstalk/crosstalk/internal/wire"
	"github.com/crosstalk/crosstalk/proxy"
	"github.com/crosstalk/crosstalk/proxy/traffic"
)

// process is one user's stdio server, behind its tap.
type process struct {
	pipe    io.ReadWriteCloser
	writing sync.Mutex
	exited  bool // guarded by the board
}

// Stdio reports whether each user has a process, and there is no HTTP.
func (cl *Client) Stdio() bool { return len(cl.Command) > 0 }

// start gives the connection a process with its user's environment.
func (c *Conn) start() error {
	cl := c.client
	pipe, err := proxy.StartStdio(proxy.StdioOptions{
		Command: cl.Command, Env: c.User.Env, Caller: cl.Caller(c.User), Stderr: cl.Stderr, Recorder: cl.Recorder,
	})
	if err != nil {
		return err
	}
	c.process = &process{pipe: pipe}
	c.readers.Go(func() {
		lines := bufio.NewScanner(pipe)
		lines.Buffer(nil, 2*wire.MaxMessage)
		for lines.Scan() {
			c.deliver(lines.Bytes(), nil)
		}
		cl.update(func() { c.process.exited = true })
	})
	return nil
}

// write sends one line. Like the tap, it counts that as a POST answered with 202.
func (p *process) write(x *Exchange, line []byte) error {
	p.writing.Lock()
	defer p.writing.Unlock()
	if _, err := p.pipe.Write(append(line, '\n')); err != nil {
		return errExited
	}
	x.Conn.client.update(func() { x.status = http.StatusAccepted })
	return nil
}

// stop ends the process and its children. How it exits tells a probe nothing.
func (p *process) stop() { _ = p.pipe.Close() }

// gone reports whether the one channel on which replies come has ended. The
// board's lock must be held.
func (c *Conn) gone() bool {
	if c.process != nil {
		return c.process.exited
	}
	return c.Transport == traffic.SSE && c.endpoint != "" && c.Stream.ended
}

func (c *Conn) farewell() error {
	if c.process != nil {
		return errExited
	}
	return errors.New("the server closed its stream")
}

// sharedWriter lets several processes write to one Writer.
type sharedWriter struct {
	mu sync.Mutex
	to io.Writer
}

func (w *sharedWriter) Write(p []byte) (int, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.to.Write(p)
}
