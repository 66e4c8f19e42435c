//go:build gates

package gates

import (
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"testing"
	"time"

	"github.com/crosstalk/crosstalk/analyzers"
)

// runLimit is how long one crosstalk command may take.
const runLimit = 5 * time.Minute

var buildBinary = sync.OnceValues(func() ([]byte, error) {
	return exec.Command("go", "build", "-o", scratch+string(filepath.Separator), "../../cmd/crosstalk").CombinedOutput()
})

// binary returns the path of crosstalk, built once for all gates.
func binary(t *testing.T) string {
	t.Helper()
	if out, err := buildBinary(); err != nil {
		t.Fatalf("building crosstalk: %v\n%s", err, out)
	}
	return filepath.Join(scratch, "crosstalk")
}

// cached returns a path in the folder that the install scripts fill.
func cached(parts ...string) string {
	dir := os.Getenv("CROSSTALK_GATES_CACHE")
	if dir == "" {
		home, _ := os.UserHomeDir() // without one, no target is found
		dir = filepath.Join(home, ".cache", "crosstalk-gates")
	}
	return filepath.Join(append([]string{dir}, parts...)...)
}

// need returns target, which is a path or a command on PATH. If it is missing,
// the gate skips and names the install script; under .ci/gates it fails.
func need(t *testing.T, target, script string) string {
	t.Helper()
	if _, err := os.Stat(target); err == nil && filepath.IsAbs(target) {
		return target
	}
	if found, err := exec.LookPath(target); err == nil {
		return found
	}
	stop := t.Skipf
	if os.Getenv("CROSSTALK_GATES_REQUIRED") != "" {
		stop = t.Fatalf
	}
	stop("%s is not installed\nhint: run internal/gates/%s", target, script)
	return ""
}

// workspace returns a new folder with config as its crosstalk.yaml.
func workspace(t *testing.T, config string) string {
	t.Helper()
	dir := t.TempDir()
	if err := os.WriteFile(filepath.Join(dir, "crosstalk.yaml"), []byte(config), 0o600); err != nil {
		t.Fatal(err)
	}
	return dir
}

// command prepares crosstalk to run in dir, which is also where it keeps its CA
// and its login keys. The user's own stay untouched.
func command(t *testing.T, dir string, args ...string) *exec.Cmd {
	t.Helper()
	cmd := exec.Command(binary(t), args...)
	cmd.Dir = dir
	cmd.Env = append(os.Environ(), "CROSSTALK_HOME="+dir, "NO_COLOR=1")
	return cmd
}

// crosstalk runs a command that must succeed, and returns its standard output.
func crosstalk(t *testing.T, dir string, args ...string) string {
	t.Helper()
	return start(t, command(t, dir, args...)).succeed()
}

// judged is a crosstalk command that ends in a verdict.
type judged struct {
	*process
	report string
}

// startJudged starts probe, audit or proxy listen with a JSON report.
func startJudged(t *testing.T, dir string, args ...string) *judged {
	t.Helper()
	report := filepath.Join(t.TempDir(), "report.json")
	return &judged{start(t, command(t, dir, append(args, "--report", report)...)), report}
}

// judge runs probe or audit to its end.
func judge(t *testing.T, dir string, args ...string) verdicts {
	t.Helper()
	run := startJudged(t, dir, args...)
	return run.read(run.wait(runLimit))
}

// listen starts proxy listen on addr, and returns when it is ready.
func listen(t *testing.T, dir, addr string, args ...string) *judged {
	t.Helper()
	run := startJudged(t, dir, append([]string{"proxy", "listen", "--listen", addr}, args...)...)
	run.waitPort(addr, time.Minute)
	return run
}

// finish interrupts proxy listen, as a user would, and reads its report.
func (j *judged) finish() verdicts {
	j.t.Helper()
	return j.read(j.stop())
}

// read reads the report, and checks that the exit code says the same.
func (j *judged) read(code int) verdicts {
	j.t.Helper()
	result := readReport(j.t, j.report)
	if want := map[analyzers.Verdict]int{analyzers.OK: 0, analyzers.Leak: 1, analyzers.Inconclusive: 3}[result.Verdict]; code != want {
		j.t.Errorf("exit code %d with the verdict %s, want %d", code, result.Verdict, want)
	}
	return result
}

// readReport reads a JSON report.
func readReport(t *testing.T, path string) verdicts {
	t.Helper()
	data, err := os.ReadFile(path)
	if err != nil {
		t.Fatalf("crosstalk wrote no report: %v", err)
	}
	result := new(analyzers.Result)
	if err := json.Unmarshal(data, result); err != nil {
		t.Fatalf("reading %s: %v", path, err)
	}
	return verdicts{result, t}
}
