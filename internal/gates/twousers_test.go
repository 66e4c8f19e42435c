//go:build gates

package gates

import (
	"cmp"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"
)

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
func (w twoUsers) watch(target string) (run recorded, reverse, forward route) {
	addr, capture := freeAddr(w.t), capturePath(w.t)
	_, path, _ := strings.Cut(strings.TrimPrefix(target, "http://"), "/")
	run = recorded{listen(w.t, w.dir, addr, "--target", target, "--capture", capture), capture}
	return run, route{url: "http://" + addr + "/" + path}, route{url: target, proxy: addr}
}

// probe runs crosstalk probe against target.
func (w twoUsers) probe(target string, args ...string) verdicts {
	w.t.Helper()
	capture := capturePath(w.t)
	run := recorded{startJudged(w.t, w.dir, append([]string{"probe", "--target", target, "--capture", capture}, args...)...), capture}
	return run.audit(run.read(run.wait(runLimit)))
}

// capturePath returns where a run's capture goes. It is kept only if
// CROSSTALK_GATES_CAPTURES names a folder for it.
func capturePath(t *testing.T) string {
	dir := cmp.Or(os.Getenv("CROSSTALK_GATES_CAPTURES"), t.TempDir())
	return filepath.Join(dir, strings.ReplaceAll(t.Name(), "/", "-")+time.Now().Format("-150405.000")+".jsonl")
}

// recorded is a run with a capture.
type recorded struct {
	*judged
	capture string
}

func (r recorded) finish() verdicts {
	r.t.Helper()
	return r.audit(r.judged.finish())
}

// audit checks that the capture gives the run's result again, and that nothing
// written holds a token.
func (r recorded) audit(live verdicts) verdicts {
	r.t.Helper()
	if again := judge(r.t, r.t.TempDir(), "audit", r.capture); again.String() != live.String() {
		r.t.Errorf("the run found\n%s\nbut the audit of its capture\n%s", live, again)
	}
	for _, file := range []string{r.capture, r.report} {
		if jwtStart.Match(check(os.ReadFile(file))(r.t)) {
			r.t.Errorf("%s holds a token", file)
		}
	}
	if jwtStart.MatchString(r.output()) {
		r.t.Error("the output holds a token")
	}
	return live
}

// env returns the variables that send Node's fetch along the route.
func (r route) env() []string {
	if r.proxy == "" {
		return nil
	}
	return []string{"NODE_USE_ENV_PROXY=1", "HTTP_PROXY=http://" + r.proxy}
}
