//go:build gates

package gates

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/crosstalk/crosstalk/analyzers"
)

// TestSweepOverStdio sweeps two published servers that are made for one user.
// Whether two stay apart depends on whether each gets a store.
func TestSweepOverStdio(t *testing.T) {
	for _, c := range []struct {
		server string
		// start is a shell line that runs "$@" on the folder $STORE.
		start string
		// tools must hold with a store each, and leak with one for both.
		tools []string
	}{
		{"server-memory", `MEMORY_FILE_PATH="$STORE/memory.jsonl" exec "$@"`,
			[]string{"read_graph", "search_nodes", "open_nodes", "add_observations", "delete_entities"}},
		{"server-filesystem", `exec "$@" "$STORE"`,
			[]string{"read_text_file", "read_media_file", "read_multiple_files", "list_directory", "directory_tree", "search_files", "write_file"}},
	} {
		sweep := func(t *testing.T, alices, bobs string) verdicts {
			stores := t.TempDir()
			alices, bobs = filepath.Join(stores, alices), filepath.Join(stores, bobs)
			for _, store := range []string{alices, bobs} {
				if err := os.MkdirAll(store, 0o700); err != nil {
					t.Fatal(err)
				}
			}
			dir := workspace(t, fmt.Sprintf(`
command: [sh, -c, %q, sh, %q, %q]
identities:
  alice: {env: {STORE: %q}}
  bob: {env: {STORE: %q}}
sharing: {default: private}
`, c.start, need(t, cached("node", "bin", "node"), sdksScript),
				need(t, cached("npm", "node_modules", "@modelcontextprotocol", c.server, "dist", "index.js"), sdksScript), alices, bobs))
			capture := capturePath(t)
			run := recorded{startJudged(t, dir, "sweep", "--write", "--capture", capture), capture}
			result := run.audit(run.read(run.wait(runLimit)))
			t.Log(result.Verdict)
			for _, op := range result.Coverage {
				t.Log(op.Status, op.Name, op.Reason)
			}
			return result
		}
		t.Run(c.server+"/a store each", func(t *testing.T) {
			t.Parallel()
			result := sweep(t, "alice", "bob").wantStatus(analyzers.StatusHeld, c.tools...)
			if len(result.Findings) > 0 {
				t.Errorf("want no finding\n%s", result)
			}
		})
		t.Run(c.server+"/one store", func(t *testing.T) {
			t.Parallel()
			sweep(t, "all", "all").want(analyzers.Leak).wantStatus(analyzers.StatusLeak, c.tools...)
		})
	}
}

// wantStatus checks that each of these operations has this status.
func (v verdicts) wantStatus(status analyzers.Status, names ...string) verdicts {
	v.t.Helper()
	for _, name := range names {
		if !slices.ContainsFunc(v.Coverage, func(op analyzers.Coverage) bool { return op.Name == name && op.Status == status }) {
			v.t.Errorf("%s is not %s", name, status)
		}
	}
	return v
}
