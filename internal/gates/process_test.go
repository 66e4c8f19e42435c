//go:build gates

package gates

import (
	"bytes"
	"context"
	"io"
	"net"
	"net/http"
	"os/exec"
	"strings"
	"sync"
	"testing"
	"time"
)

// process is a running target, client or crosstalk command.
type process struct {
	t           *testing.T
	cmd         *exec.Cmd
	stdout, log transcript
	exited      chan struct{}
}

// transcript is a buffer that can be read while a process writes to it.
type transcript struct {
	mu   sync.Mutex
	text bytes.Buffer
}

func (b *transcript) Write(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.Write(p)
}

func (b *transcript) String() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.String()
}

// start runs cmd in a process group of its own, which is killed when the test
// ends. If the test has failed, the end of the output is shown.
func start(t *testing.T, cmd *exec.Cmd) *process {
	t.Helper()
	p := &process{t: t, cmd: cmd, exited: make(chan struct{})}
	cmd.Stdout, cmd.Stderr = io.MultiWriter(&p.stdout, &p.log), &p.log
	cmd.WaitDelay = time.Second // a child may hold the pipes open
	ownGroup(cmd)
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	go func() {
		_ = cmd.Wait() // the exit code is read from ProcessState
		close(p.exited)
	}()
	t.Cleanup(func() {
		killGroup(cmd)
		<-p.exited
		if t.Failed() {
			const shown = 6000
			output := p.output()
			t.Logf("output of %s:\n%s", p, output[max(0, len(output)-shown):])
		}
	})
	return p
}

func (p *process) String() string { return strings.Join(p.cmd.Args[:min(3, len(p.cmd.Args))], " ") }

// output returns standard output and standard error so far.
func (p *process) output() string { return p.log.String() }

// wait returns the exit code.
func (p *process) wait(limit time.Duration) int {
	p.t.Helper()
	select {
	case <-p.exited:
	case <-time.After(limit):
		p.t.Fatalf("%s did not end within %s", p, limit)
	}
	return p.cmd.ProcessState.ExitCode()
}

// succeed waits for exit code 0, and returns standard output.
func (p *process) succeed() string {
	p.t.Helper()
	if code := p.wait(runLimit); code != 0 {
		p.t.Fatalf("%s exited with %d", p, code)
	}
	return p.stdout.String()
}

// stop asks the process to end, and returns its exit code.
func (p *process) stop() int {
	p.t.Helper()
	interrupt(p.cmd)
	return p.wait(time.Minute)
}

// waitUntil polls ready, and fails at once if the process ends first.
func (p *process) waitUntil(what string, limit time.Duration, ready func() bool) {
	p.t.Helper()
	deadline := time.After(limit)
	for !ready() {
		select {
		case <-p.exited:
			if !ready() {
				p.t.Fatalf("%s exited with %d before %s", p, p.cmd.ProcessState.ExitCode(), what)
			}
		case <-deadline:
			p.t.Fatalf("%s: %s went by before %s", p, limit, what)
		case <-time.After(25 * time.Millisecond):
		}
	}
}

// waitPort returns once addr accepts connections.
func (p *process) waitPort(addr string, limit time.Duration) {
	p.t.Helper()
	p.waitUntil(addr+" was open", limit, func() bool {
		conn, err := net.Dial("tcp", addr)
		return err == nil && conn.Close() == nil
	})
}

// waitURL returns once a GET of url has a status below 500.
func (p *process) waitURL(url string, limit time.Duration) {
	p.t.Helper()
	ctx, cancel := context.WithTimeout(p.t.Context(), limit)
	defer cancel()
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		p.t.Fatal(err)
	}
	p.waitUntil(url+" answered", limit, func() bool {
		resp, err := http.DefaultClient.Do(req)
		return err == nil && resp.Body.Close() == nil && resp.StatusCode < http.StatusInternalServerError
	})
}

// handedOut holds the addresses that freeAddr has returned.
var handedOut sync.Map

// freeAddr returns a loopback address that nothing listens on, never the same twice.
func freeAddr(t *testing.T) string {
	t.Helper()
	for {
		listener, err := net.Listen("tcp", "127.0.0.1:0")
		if err != nil {
			t.Fatal(err)
		}
		listener.Close()
		if _, used := handedOut.LoadOrStore(listener.Addr().String(), true); !used {
			return listener.Addr().String()
		}
	}
}

// portOf returns the port of an address from freeAddr.
func portOf(addr string) string { return addr[strings.LastIndex(addr, ":")+1:] }
