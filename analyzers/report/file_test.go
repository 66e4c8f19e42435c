package report

import (
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/crosstalk/crosstalk/analyzers"
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func TestTheExtensionPicksTheForm(t *testing.T) {
	dir := t.TempDir()
	names := map[string]form{"r.json": JSON, "r.sarif": SARIF, "r.xml": JUnit, "r.md": Markdown, "R.HTML": HTML, "r.txt": Text}
	for name, write := range names {
		path := filepath.Join(dir, name)
		if err := Check(path); err != nil {
			t.Fatal(err)
		}
		if _, err := os.Stat(path); err == nil {
			t.Errorf("Check created %s", name)
		}
		if err := WriteFile(path, sample(t), Options{Color: true, Streamed: true, Width: 40}); err != nil {
			t.Fatal(err)
		}
		if string(must(os.ReadFile(path))) != render(t, write, sample(t), Options{}) {
			t.Errorf("%s is in another form", name)
		}
	}
	if left := must(os.ReadDir(dir)); len(left) != len(names) {
		t.Errorf("left %v", left)
	}
}

func TestABadPathGetsItsCauseAndAHint(t *testing.T) {
	dir := t.TempDir()
	if err := os.Mkdir(filepath.Join(dir, "taken.json"), 0o700); err != nil {
		t.Fatal(err)
	}
	for name, want := range map[string]string{"r.pdf": ".sarif", "report": ".html", "missing/r.json": "create the directory", "taken.json": "not a regular file"} {
		path := filepath.Join(dir, name)
		for _, err := range []error{Check(path), WriteFile(path, sample(t), Options{})} {
			if err == nil {
				t.Fatalf("%s was accepted", name)
			}
			wantAll(t, err.Error(), path, want, "\nhint: ")
		}
	}
}

func TestAReportIsReplacedWhole(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("needs modes, links and renaming over an open file")
	}
	dir := t.TempDir()
	path, link := filepath.Join(dir, "r.txt"), filepath.Join(dir, "link.txt")
	if err := WriteFile(path, sample(t), Options{}); err != nil {
		t.Fatal(err)
	}
	if mode := must(os.Stat(path)).Mode(); mode != 0o600 {
		t.Errorf("a new report has mode %v", mode)
	}
	for _, err := range []error{os.Chmod(path, 0o644), os.Symlink(path, link)} {
		if err != nil {
			t.Fatal(err)
		}
	}
	reader := must(os.Open(path))
	defer reader.Close()
	if err := WriteFile(link, quiet(analyzers.OK), Options{}); err != nil {
		t.Fatal(err)
	}
	var old strings.Builder
	must(reader.WriteTo(&old))
	if old.String() != render(t, Text, sample(t), Options{}) {
		t.Error("the old report changed under its reader")
	}
	wantAll(t, string(must(os.ReadFile(path))), "2 rules held")
	if mode := must(os.Stat(path)).Mode(); mode != 0o644 {
		t.Errorf("the mode became %v", mode)
	}
}
