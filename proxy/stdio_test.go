package proxy

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"os/signal"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/crosstalk/crosstalk/internal/wire"
	"github.com/crosstalk/crosstalk/proxy/traffic"
)

// stdioServer is what the test binary does when it is started as a server.
func stdioServer(role string) {
	switch role {
	case "echo":
		fmt.Fprintln(os.Stderr, "starting with", os.Getenv("KEY"))
		_, _ = io.Copy(os.Stdout, os.Stdin)
	case "crash":
		fmt.Print("Server ready\n" + pong + "\n")
		os.Exit(7)
	case "stubborn", "orphaning":
		signal.Ignore(syscall.SIGTERM)
		child := exec.Command(os.Args[0])
		child.Env, child.Stdout = append(os.Environ(), "STDIO_ROLE=child"), os.Stdout
		_ = child.Start()
		if role == "orphaning" {
			_, _ = io.Copy(io.Discard, os.Stdin)
			os.Exit(1)
		}
		time.Sleep(patience)
	case "child":
		// The test learns of this process's end when the connection closes.
		signal.Ignore(syscall.SIGTERM)
		if conn, err := net.Dial("tcp", os.Getenv("WITNESS")); err == nil {
			_, _ = io.Copy(io.Discard, conn)
		}
	}
}

func startStdio(t *testing.T, w *watch, stderr io.Writer, env ...string) *Stdio {
	s, err := StartStdio(StdioOptions{
		Command: []string{os.Args[0]}, Env: append(env, "GORACE=atexit_sleep_ms=0"),
		Caller: w.rec.Local("alice", traffic.Identity{}), Stderr: stderr, Recorder: w.rec,
	})
	must(t, err)
	t.Cleanup(func() { s.Close() })
	return s
}

func TestStdioPassesBytesAndRecordsLines(t *testing.T) {
	w := newWatch(t)
	const key = "k3y-of-alice-0123456789"
	w.rec.Hide(traffic.NewSecret(key))
	var stderr bytes.Buffer
	s := startStdio(t, w, &stderr, "STDIO_ROLE=echo", "KEY="+key)
	for _, part := range []string{ping[:9], ping[9:] + "\r\n\n", `{"k":"` + key + `"}`} {
		fmt.Fprint(s, part)
		expect(t, s, part)
	}
	must(t, s.CloseWrite())
	rest, err := io.ReadAll(s)
	must(t, errors.Join(err, s.Wait()))
	equal(t, len(rest), 0)

	w.want("request response request response message request response message close:server")
	requests := w.all(traffic.KindRequest)
	for _, e := range requests {
		equal(t, fmt.Sprint(e.Transport, e.Caller.Identity.Subject, e.Session), fmt.Sprint(traffic.Stdio, "alice", requests[0].Session))
	}
	equal(t, string(requests[1].Body), ping)
	equal(t, w.next(traffic.KindMessage).Exchange, requests[0].Exchange)
	contains(t, stderr.String(), "starting with [credential:")
	equal(t, strings.Contains(w.everything()+stderr.String(), key), false)
}

func TestStdioServerThatPrintsTextAndCrashes(t *testing.T) {
	w := newWatch(t)
	s := startStdio(t, w, nil, "STDIO_ROLE=crash")
	exit, _ := errors.AsType[*exec.ExitError](s.Wait())
	equal(t, exit.ExitCode(), 7)
	output, err := io.ReadAll(s)
	must(t, err)
	equal(t, string(output), "Server ready\n"+pong+"\n")
	w.want("request response gap message message close:broken")
	if _, err := fmt.Fprintln(s, ping); err == nil {
		t.Fatal("a write to a dead server succeeded")
	}
}

func TestStdioLeavesNoProcess(t *testing.T) {
	for role, shape := range map[string]string{"stubborn": "request response close:client", "orphaning": "request response close:broken"} {
		t.Run(role, func(t *testing.T) {
			witness, err := net.Listen("tcp", "127.0.0.1:0")
			must(t, err)
			defer witness.Close()
			w := newWatch(t)
			s := startStdio(t, w, nil, "STDIO_ROLE="+role, "WITNESS="+witness.Addr().String())
			child, err := witness.Accept()
			must(t, err)
			defer child.Close()
			drained := make(chan error)
			go func() { _, err := io.ReadAll(s); drained <- err }()

			if role == "stubborn" {
				must(t, s.Close())
			} else {
				must(t, s.CloseWrite())
			}
			must(t, receive(t, drained))
			must(t, child.SetDeadline(time.Now().Add(patience)))
			if _, err := child.Read(make([]byte, 1)); errors.Is(err, os.ErrDeadlineExceeded) {
				t.Fatal("the server's child is still running")
			}
			w.want(shape)
		})
	}
}

func TestStdioLinePastTheLimitPassesAsAGap(t *testing.T) {
	w := newWatch(t)
	s := startStdio(t, w, nil, "STDIO_ROLE=echo")
	text := strings.Repeat("x", wire.MaxMessage+1) + "\n" + ping + "\n"
	go func() { _, _ = io.WriteString(s, text) }()
	expect(t, bufio.NewReaderSize(s, 64<<10), text)
	equal(t, len(w.all(traffic.KindGap)), 2)
	equal(t, string(w.next(traffic.KindMessage).Body), ping)
}

func TestStdioCommandErrors(t *testing.T) {
	w := newWatch(t)
	for _, command := range [][]string{nil, {"./no-such-server"}} {
		_, err := StartStdio(StdioOptions{Command: command, Recorder: w.rec})
		contains(t, fmt.Sprint(err), "\nhint: ")
	}
	w.want("")
}
