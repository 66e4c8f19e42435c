//go:build gates

package gates

import (
	"os"
	"os/exec"
	"path/filepath"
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
