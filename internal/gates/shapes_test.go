//go:build gates

package gates

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"

	"github.com/crosstalk/crosstalk/analyzers"
)

// These gates probe servers that are shaped unlike the practice server, so that
// the probes cannot come to rely on its shape.

const todoProbes = `probes:
  records:
    - name: todos
      create: {tool: add_todo, arguments: {title: "{{marker}}"}, id_pattern: '#(\d+)'}
      read: {tool: get_todo, arguments: {number: "{{id}}"}}
      uri: "todo://{{subject}}/{{id}}"
      update: {tool: rename_todo, arguments: {number: "{{id}}", title: "{{marker}}"}}
      delete: {tool: delete_todo, arguments: {number: "{{id}}"}}
      list: {tool: search_todos}
      search: {tool: search_todos, arguments: {words: "{{marker}}"}}
  slow: [{tool: plan_day, arguments: {goal: "{{marker}}"}}]
  handles:
    - open: {tool: new_cart, arguments: {item: "{{marker}}"}, id: structuredContent.cart}
      use: {tool: view_cart, arguments: {cart: "{{id}}"}}
  elicitations: [{tool: assign, arguments: {title: "{{marker}}"}}]
`

func TestPythonTodos(t *testing.T) {
	probe := func(t *testing.T, subscriptions string) verdicts {
		alice, bob, addr := fresh(), fresh(), freeAddr(t)
		server := exec.Command(need(t, cached("python-mcp-2.3.0", "bin", "python"), sdksScript),
			filepath.Join("testdata", "python", "todo_server.py"), portOf(addr), subscriptions)
		server.Env = append(os.Environ(), "ALICE_TOKEN="+alice, "BOB_TOKEN="+bob)
		start(t, server).waitPort(addr, time.Minute)
		dir := workspace(t, "identities:\n  alice: {token_file: alice}\n  bob: {token_file: bob}\n"+todoProbes)
		for name, token := range map[string]string{"alice": alice, "bob": bob} {
			if err := os.WriteFile(filepath.Join(dir, name), []byte(token), 0o600); err != nil {
				t.Fatal(err)
			}
		}
		return twoUsers{t: t, dir: dir}.probe("http://" + addr + "/mcp")
	}
	t.Run("correct", func(t *testing.T) {
		t.Parallel()
		probe(t, "checked").wantClean("data/read", "listing/items", "write/update", "write/delete", "notification/resource",
			"notification/progress", "response/reply", "handle/state", "elicitation/state", "cache/public", "admission/missing")
	})
	t.Run("subscriptions unchecked", func(t *testing.T) {
		t.Parallel()
		probe(t, "unchecked").want(analyzers.Leak).wantLeaks("notification/resource")
	})
}

// TestMemoryOverStdio probes @modelcontextprotocol/server-memory, which is made
// for one user. Whether two stay apart depends on whether each gets a file.
func TestMemoryOverStdio(t *testing.T) {
	probe := func(t *testing.T, aliceFile, bobFile string) verdicts {
		files := t.TempDir()
		return judge(t, workspace(t, fmt.Sprintf(`
command: [%q, %q]
identities:
  alice: {env: {MEMORY_FILE_PATH: %q}}
  bob: {env: {MEMORY_FILE_PATH: %q}}
probes:
  records:
    - name: entities
      create: {tool: create_entities, arguments: {entities: [{name: "{{id}}", entityType: note, observations: ["{{marker}}"]}]}}
      read: {tool: open_nodes, arguments: {names: ["{{id}}"]}}
      delete: {tool: delete_entities, arguments: {entityNames: ["{{id}}"]}}
      list: {tool: read_graph}
      search: {tool: search_nodes, arguments: {query: "{{marker}}"}}
`, need(t, cached("node", "bin", "node"), sdksScript),
			need(t, cached("npm", "node_modules", "@modelcontextprotocol", "server-memory", "dist", "index.js"), sdksScript),
			filepath.Join(files, aliceFile), filepath.Join(files, bobFile))), "probe")
	}
	t.Run("a file each", func(t *testing.T) {
		t.Parallel()
		probe(t, "alice.jsonl", "bob.jsonl").wantClean("data/read", "listing/items", "write/delete")
	})
	t.Run("one file", func(t *testing.T) {
		t.Parallel()
		probe(t, "all.jsonl", "all.jsonl").want(analyzers.Leak).wantLeaks("data/read", "listing/items", "write/delete")
	})
}
