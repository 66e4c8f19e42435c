//go:build gates

package gates

import (
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/crosstalk/crosstalk/analyzers"
)

// These gates run small servers of our own on SDK releases with a published
// fault, and on the releases that mend it.

const (
	forNotes     = "audience: " + notesAudience + "\n"
	recordProbes = `probes:
  records:
    - name: notes
      create: {tool: save_note, arguments: {text: "{{marker}}"}, id: structuredContent.id}
      read: {tool: get_note, arguments: {id: "{{id}}"}}
`
	slowProbes = `  slow: [{tool: summarize_notes, arguments: {topic: "{{marker}}"}}]`
	taskProbes = `  tasks: [{tool: export_notes, arguments: {label: "{{marker}}"}}]`
)

// watchedAndProbed judges a fresh server twice: while two ordinary clients play
// a scene of two-users.mjs, and under crosstalk probe with args.
func watchedAndProbed(t *testing.T, probes, scene string, args []string, serve func(twoUsers) string, expect func(verdicts)) {
	t.Run("watched", func(t *testing.T) {
		t.Parallel()
		users := newTwoUsers(t, forNotes)
		run, reverse, _ := users.watch(serve(users))
		clients := node(t, "two-users.mjs", scene, reverse.url)
		clients.Env = append(clients.Env, "ALICE_TOKEN="+users.token("alice"), "BOB_TOKEN="+users.token("bob"))
		start(t, clients).succeed()
		result := run.finish()
		t.Log(result.Verdict, result.leaks())
		expect(result)
	})
	t.Run("probed", func(t *testing.T) {
		t.Parallel()
		users := newTwoUsers(t, forNotes+probes)
		result := users.probe(serve(users), args...)
		t.Log(result.Verdict, result.leaks())
		expect(result)
	})
}

// TestTypeScriptSharedObjects is CVE-2026-25536: one transport or one server
// object for all clients sends replies and progress to the wrong one.
func TestTypeScriptSharedObjects(t *testing.T) {
	misrouted := func(v verdicts) { v.want(analyzers.Leak).wantLeaks("response/reply", "notification/progress") }
	// Calls go unanswered on the affected release, and each costs a time-out.
	impatient := []string{"--timeout", "3s", "response"}
	// The fixed release refuses the wiring, so there is little to judge.
	refused := func(v verdicts) { v.want(analyzers.Inconclusive).wantLeaks() }
	clean := func(v verdicts) { v.wantClean("response/reply", "notification/progress") }
	for _, c := range []struct {
		version, wiring string
		expect          func(verdicts)
		args            []string
	}{
		{"1.25.3", "shared-transport", misrouted, impatient},
		{"1.25.3", "shared-server", misrouted, impatient},
		{"1.25.3", "per-client", clean, nil},
		{"1.26.0", "shared-transport", refused, nil},
		{"1.26.0", "shared-server", refused, nil},
		{"1.26.0", "per-client", clean, nil},
	} {
		t.Run(c.version+"/"+c.wiring, func(t *testing.T) {
			watchedAndProbed(t, recordProbes+slowProbes, "overlap", c.args, func(users twoUsers) string {
				addr := freeAddr(users.t)
				start(users.t, node(users.t, "notes-server.mjs", c.version, c.wiring, portOf(addr), users.issuer+"/jwks")).waitPort(addr, time.Minute)
				return "http://" + addr + "/mcp"
			}, c.expect)
		})
	}
}

func pythonNotes(version string) func(twoUsers) string {
	return func(users twoUsers) string {
		t, addr := users.t, freeAddr(users.t)
		python := need(t, cached("python-mcp-"+version, "bin", "python"), sdksScript)
		script := filepath.Join("testdata", "python", "notes_server.py")
		start(t, exec.Command(python, script, portOf(addr), users.issuer, users.issuer+"/jwks")).waitPort(addr, time.Minute)
		return "http://" + addr + "/mcp"
	}
}

// TestPythonSessions is CVE-2026-52869: a session is accepted from another user.
func TestPythonSessions(t *testing.T) {
	t.Run("1.27.1", func(t *testing.T) {
		watchedAndProbed(t, recordProbes, "borrow", []string{"session"}, pythonNotes("1.27.1"), func(v verdicts) {
			v.want(analyzers.Leak).wantLeaks("session/borrowed")
		})
	})
	t.Run("1.28.1", func(t *testing.T) {
		// With no class named, the probe drives every class that the config allows.
		watchedAndProbed(t, recordProbes+taskProbes, "borrow", nil, pythonNotes("1.28.1"), func(v verdicts) { v.wantClean("session/borrowed") })
	})
}

// TestPythonTasks is CVE-2026-52870: one user lists and reads another's tasks.
func TestPythonTasks(t *testing.T) {
	t.Run("1.27.1", func(t *testing.T) {
		watchedAndProbed(t, recordProbes+taskProbes, "tasks", []string{"task"}, pythonNotes("1.27.1"), func(v verdicts) {
			v.want(analyzers.Leak).wantRules(analyzers.Leak, "task/list", "task/read")
			if slices.ContainsFunc(v.leaks(), func(rule string) bool { return !strings.HasPrefix(rule, "task/") }) {
				v.t.Errorf("the fault is in tasks alone\n%s", v)
			}
		})
	})
	t.Run("1.28.1", func(t *testing.T) {
		watchedAndProbed(t, recordProbes+taskProbes, "tasks", []string{"task"}, pythonNotes("1.28.1"), func(v verdicts) {
			v.wantClean("task/list")
		})
	})
}
