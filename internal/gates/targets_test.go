//go:build gates

package gates

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"
)

const sdksScript = "sdks-install.sh"

// node prepares Node to run in a folder that has the fixtures and their packages.
func node(t *testing.T, args ...string) *exec.Cmd {
	t.Helper()
	cmd := exec.Command(need(t, cached("node", "bin", "node"), sdksScript), args...)
	cmd.Dir = t.TempDir()
	// Imports are resolved from a script's own folder, so the scripts are copied.
	if err := os.CopyFS(cmd.Dir, os.DirFS(filepath.Join("testdata", "node"))); err != nil {
		t.Fatal(err)
	}
	if err := os.Symlink(need(t, cached("npm", "node_modules"), sdksScript), filepath.Join(cmd.Dir, "node_modules")); err != nil {
		t.Fatal(err)
	}
	// server-everything can print its environment, so it gets next to none.
	cmd.Env = []string{"HOME=" + cmd.Dir, "NO_COLOR=1"}
	return cmd
}

// goEverything starts the Go SDK's conformance server for 2025-11-25 or 2026-07-28.
func goEverything(t *testing.T, revision string) (url string) {
	t.Helper()
	addr := freeAddr(t)
	stateless := map[string]string{"2025-11-25": "-stateless=false", "2026-07-28": "-stateless=true"}[revision]
	start(t, exec.Command(need(t, cached("go-sdk", "everything-server"), sdksScript), "-http", addr, stateless)).waitPort(addr, time.Minute)
	return "http://" + addr + "/mcp"
}

// npmEverything starts @modelcontextprotocol/server-everything for 2024-11-05 or 2025-11-25.
func npmEverything(t *testing.T, revision string) (url string) {
	t.Helper()
	addr, transport, path := freeAddr(t), "streamableHttp", "/mcp"
	if revision == "2024-11-05" {
		transport, path = "sse", "/sse"
	}
	cmd := node(t, "--require", "./loopback.cjs", "node_modules/@modelcontextprotocol/server-everything/dist/index.js", transport)
	cmd.Env = append(cmd.Env, "PORT="+portOf(addr))
	start(t, cmd).waitPort(addr, time.Minute)
	return "http://" + addr + path
}

// twoUsers is a workspace in which the test login server signs for alice and bob.
type twoUsers struct {
	t *testing.T
	// dir is the workspace, and issuer the login server's URL.
	dir, issuer string
}

func newTwoUsers(t *testing.T, config string) twoUsers {
	addr := freeAddr(t)
	return twoUsers{t, workspace(t, `
login: {listen: "`+addr+`"}
identities:
  alice: {scope: [notes]}
  bob: {scope: [notes]}
`+config), "http://" + addr}
}

func (w twoUsers) token(name string) string {
	return strings.TrimSpace(crosstalk(w.t, w.dir, "token", name))
}

// watch starts proxy listen in front of target, and returns the reverse and the
// forward route through it.
func (w twoUsers) watch(target string) (run *judged, reverse, forward route) {
	addr := freeAddr(w.t)
	_, path, _ := strings.Cut(strings.TrimPrefix(target, "http://"), "/")
	run = listen(w.t, w.dir, addr, "--target", target, "--capture", w.capture())
	return run, route{url: "http://" + addr + "/" + path}, route{url: target, proxy: addr}
}

// probe runs crosstalk probe against target.
func (w twoUsers) probe(target string, args ...string) verdicts {
	w.t.Helper()
	return judge(w.t, w.dir, append([]string{"probe", "--target", target, "--capture", w.capture()}, args...)...)
}

// capture returns the path for a run's capture. If the test fails, it is kept.
func (w twoUsers) capture() string {
	dir := check(os.MkdirTemp("", "crosstalk-gate"))(w.t)
	path := filepath.Join(dir, "capture.jsonl")
	w.t.Cleanup(func() {
		if w.t.Failed() {
			w.t.Logf("the capture is in %s", path)
		} else {
			os.RemoveAll(dir)
		}
	})
	return path
}

// env returns the variables that send Node's fetch along the route.
func (r route) env() []string {
	if r.proxy == "" {
		return nil
	}
	return []string{"NODE_USE_ENV_PROXY=1", "HTTP_PROXY=http://" + r.proxy}
}
