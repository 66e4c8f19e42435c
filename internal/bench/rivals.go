//go:build linux

package main

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"github.com/crosstalk/crosstalk/analyzers"
)

// A rival is one way to reach the server.
type rival struct {
	name, addr string
	*process   // nil for a direct connection
	// These are set for crosstalk.
	capture, report string
	sent            tally
}

// A tally is the traffic that a report has to account for.
type tally struct{ requests, messages int }

func (b *bench) direct() *rival { return &rival{name: "direct", addr: b.server.addr} }

func (b *bench) startRival(name string, start func(addr string) (*process, error)) (r *rival, err error) {
	r = &rival{name: name}
	if r.addr, err = freeAddr(); err != nil {
		return nil, err
	}
	if r.process, err = start(r.addr); err != nil {
		return nil, err
	}
	return r, r.awaitPort(r.addr)
}

func (b *bench) startRelay() (*rival, error) {
	return b.startRival("relay", func(addr string) (*process, error) { return b.spawnRole("relay", nil, addr, b.server.addr) })
}

const mitmdumpVersion = "12.2.1"

func (b *bench) startMitmdump() (*rival, error) {
	home, _ := os.UserHomeDir() // without one, PATH is left
	cached := filepath.Join(cmp.Or(os.Getenv("CROSSTALK_GATES_CACHE"), filepath.Join(home, ".cache", "crosstalk-gates")), "mitmproxy", "bin", "mitmdump")
	program, err := exec.LookPath(cmp.Or(b.mitmdump, cached))
	if err != nil && b.mitmdump == "" {
		program, err = exec.LookPath("mitmdump")
	}
	if err != nil {
		return nil, fmt.Errorf("%w\nhint: run internal/gates/har-install.sh, or leave this row out with -rows", err)
	}
	if version, _ := exec.CommandContext(b.ctx, program, "--version").Output(); !strings.Contains(string(version), " "+mitmdumpVersion) {
		return nil, fmt.Errorf("%s is not mitmdump %s\nhint: run internal/gates/har-install.sh", program, mitmdumpVersion)
	}
	return b.startRival("mitmdump "+mitmdumpVersion, func(addr string) (*process, error) {
		return b.spawn(nil, program, "--quiet", "--mode", "reverse:http://"+b.server.addr+"@"+addr)
	})
}

// startCrosstalk names the run's capture and profiles after label.
func (b *bench) startCrosstalk(label string) (*rival, error) {
	return b.startCrosstalkFor(label, b.server.addr)
}

func (b *bench) startCrosstalkFor(label, target string, env ...string) (*rival, error) {
	capture, report := filepath.Join(b.captures, label+".jsonl"), filepath.Join(b.dir, label+".json")
	if err := os.Remove(capture); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	r, err := b.startRival("crosstalk", func(addr string) (*process, error) {
		return b.spawn(append(b.profile(label), env...), b.binary, "proxy", "listen", "--listen", addr, "--target", "http://"+target+"/mcp", "--capture", capture, "--report", report)
	})
	if err != nil {
		return nil, err
	}
	r.capture, r.report = capture, report
	return r, nil
}

func (b *bench) profile(label string) []string {
	if b.profiles == "" {
		return nil
	}
	return []string{"CROSSTALK_PROFILE=" + filepath.Join(b.profiles, label)}
}

// stop ends the rivals, and checks that crosstalk judged all that it was sent.
func stop(rivals ...*rival) error {
	for _, r := range rivals {
		switch {
		case r.report != "":
			_ = r.cmd.Process.Signal(os.Interrupt) // if it has ended already, its exit code tells
			if <-r.exited; !r.cmd.ProcessState.Success() {
				return r.failure()
			}
			if err := checkReport(r.report, r.sent); err != nil {
				return err
			}
		case r.process != nil:
			r.kill()
		}
	}
	return nil
}

func checkReport(path string, sent tally) error {
	text, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	var result analyzers.Result
	if err := json.Unmarshal(text, &result); err != nil {
		return fmt.Errorf("reading the report: %w", err)
	}
	return checkResult(&result, sent)
}

// checkResult refuses a figure that may have been reached by skipping work.
func checkResult(result *analyzers.Result, sent tally) error {
	requests := 0
	for _, caller := range result.Identities {
		requests += caller.Requests
	}
	const startAndEnd = 2
	doubted := slices.ContainsFunc(result.Rules, func(r analyzers.RuleResult) bool { return r.Verdict == analyzers.Inconclusive })
	switch events := startAndEnd + 2*sent.requests + sent.messages; {
	case len(result.Doubts) > 0:
		return fmt.Errorf("the report has a gap: %s", result.Doubts[0].Cause)
	case result.Verdict != analyzers.OK || doubted || len(result.Findings) > 0:
		return fmt.Errorf("a correct server got the verdict %s, with %d findings", result.Verdict, len(result.Findings))
	case requests != sent.requests:
		return fmt.Errorf("the report counts %d requests of %d", requests, sent.requests)
	case result.Run.Events < uint64(events):
		return fmt.Errorf("the report counts %d events of at least %d", result.Run.Events, events)
	}
	return nil
}
