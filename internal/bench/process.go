//go:build linux

package main

import (
	"bytes"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"time"
)

// A process is a child that ends with the benchmark, if not before.
type process struct {
	cmd    *exec.Cmd
	output bytes.Buffer // readable once exited is closed
	exited chan struct{}
}

func (b *bench) spawn(env []string, program string, args ...string) (*process, error) {
	p := &process{cmd: exec.CommandContext(b.ctx, program, args...), exited: make(chan struct{})}
	p.cmd.Dir, p.cmd.Stdout, p.cmd.Stderr, p.cmd.WaitDelay = b.dir, &p.output, &p.output, time.Second
	// A home of its own keeps the user's CA and settings out of it.
	p.cmd.Env = append(append(os.Environ(), "HOME="+b.dir, "CROSSTALK_HOME="+filepath.Join(b.dir, "home")), env...)
	p.cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	if err := p.cmd.Start(); err != nil {
		return nil, err
	}
	go func() {
		_ = p.cmd.Wait() // the exit code is read from ProcessState
		close(p.exited)
	}()
	b.running = append(b.running, p)
	return p, nil
}

func (p *process) kill() {
	_ = p.cmd.Process.Kill() // it may have ended already
	<-p.exited
}

// failure describes a process that has ended.
func (p *process) failure() error {
	output := p.output.String()
	return fmt.Errorf("%s ended with %s:\n%s", p.cmd.Path, p.cmd.ProcessState, output[max(0, len(output)-2000):])
}

func (p *process) awaitPort(addr string) error {
	for {
		if conn, err := net.Dial("tcp", addr); err == nil {
			return conn.Close()
		}
		select {
		case <-p.exited: // also when the run's time is up
			return p.failure()
		case <-time.After(10 * time.Millisecond):
		}
	}
}

// cpu returns the user and system time so far.
func (p *process) cpu() time.Duration {
	const tick, userField, systemField = 10 * time.Millisecond, 11, 12
	stat, _ := os.ReadFile(fmt.Sprintf("/proc/%d/stat", p.cmd.Process.Pid)) // a process that died fails its calls too
	fields := strings.Fields(string(stat[bytes.LastIndexByte(stat, ')')+1:]))
	if len(fields) <= systemField {
		return 0
	}
	user, _ := strconv.Atoi(fields[userField])
	system, _ := strconv.Atoi(fields[systemField])
	return time.Duration(user+system) * tick
}

func (p *process) residentKiB() (float64, error) {
	return strconv.ParseFloat(strings.TrimSuffix(procField(fmt.Sprintf("/proc/%d/status", p.cmd.Process.Pid), "VmRSS"), " kB"), 64)
}

func procField(path, name string) string {
	text, _ := os.ReadFile(path) // then the field is missing
	for line := range strings.Lines(string(text)) {
		if key, value, _ := strings.Cut(line, ":"); strings.TrimSpace(key) == name {
			return strings.TrimSpace(value)
		}
	}
	return "unknown"
}

func freeAddr() (string, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return "", err
	}
	return listener.Addr().String(), listener.Close()
}
