package capture

import (
	"bytes"
	"errors"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"reflect"
	"runtime"
	"strings"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/crosstalk/crosstalk/proxy/traffic"
)

func record(t *testing.T, path string, overwrite bool, events []*event) {
	t.Helper()
	w, err := Create(path, overwrite, func(err error) { t.Error(err) })
	if err != nil {
		t.Fatal(err)
	}
	for _, e := range events {
		w.Observe(e)
	}
	if err := errors.Join(w.Close(), w.Close()); err != nil {
		t.Fatal(err)
	}
	w.Observe(events[0])
	if got := readFile(t, path); !reflect.DeepEqual([]*event(got), events) {
		t.Errorf("got %s", show(got))
	}
	if info, _ := os.Stat(path); runtime.GOOS != "windows" && info.Mode().Perm() != 0o600 {
		t.Errorf("the mode is %v", info.Mode())
	}
}

func TestCreate(t *testing.T) {
	record(t, filepath.Join(t.TempDir(), "run.jsonl"), false, run(epoch, time.Second, alice, bob))
}

func TestCreateOverwritesOnlyWhenTold(t *testing.T) {
	old := strings.Repeat("precious\n", 1000)
	path := writeFile(t, t.TempDir(), "run.jsonl", old)
	_, err := Create(path, false, nil)
	wantError(t, err, path)
	if b, _ := os.ReadFile(path); !errors.Is(err, fs.ErrExist) || string(b) != old {
		t.Errorf("got %v, and %d of %d bytes are left", err, len(b), len(old))
	}
	record(t, path, true, run(epoch, time.Second, alice))
}

func TestCreateInABadPlace(t *testing.T) {
	dir := t.TempDir()
	for _, path := range []string{dir, filepath.Join(dir, "missing", "run.jsonl")} {
		_, err := Create(path, true, nil)
		wantError(t, err, path)
	}
}

func TestLargeMessage(t *testing.T) {
	events := run(epoch, time.Second, alice)
	events[2].Body = []byte(`"` + strings.Repeat("x", 33<<20) + `"`)
	path := filepath.Join(t.TempDir(), "run.jsonl")
	record(t, path, false, events)
}

func TestEventPastTheLineLimitBecomesAGap(t *testing.T) {
	events := run(epoch, time.Second, alice)
	events[2].Body = []byte(`"` + strings.Repeat("x", 1000) + `"`)
	enc := newEncoder()
	enc.lineLimit = 1000
	for _, e := range events {
		enc.event(e)
	}
	read(t, header+string(enc.buf)).wantGap(t, "too large")
}

// disk takes so many bytes, and is then full.
type disk struct {
	bytes.Buffer
	room int
}

func (d *disk) Write(b []byte) (int, error) {
	n, _ := d.Buffer.Write(b[:min(len(b), d.room-d.Len())])
	if n < len(b) {
		return n, &fs.PathError{Op: "write", Path: "run.jsonl", Err: syscall.ENOSPC}
	}
	return n, nil
}

func (d *disk) Close() error { return nil }

func TestFullDisk(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		events := run(epoch, time.Second, alice, bob)
		d := &disk{room: len(encode(events[:3])) + 10}
		said := make(chan error, 10)
		w, err := newWriter("run.jsonl", d, func(err error) { said <- err })
		if err != nil {
			t.Fatal(err)
		}
		began := time.Now()
		for _, e := range events[:5] {
			w.Observe(e)
		}
		err = <-said
		if wantError(t, err, "run.jsonl", syscall.ENOSPC.Error()); time.Since(began) > time.Second {
			t.Errorf("it was said after %v", time.Since(began))
		}

		// Room that turns up later must not make a capture with a hole look whole.
		d.room = 1 << 20
		w.Observe(events[5])
		if closeErr := w.Close(); !errors.Is(closeErr, syscall.ENOSPC) || len(said) > 0 {
			t.Errorf("Close returned %v, after %d more reports", closeErr, len(said))
		}
		got := read(t, d.String())
		if got.wantGap(t, "torn"); !reflect.DeepEqual([]*event(got[:3]), events[:3]) {
			t.Errorf("got %s", show(got))
		}
	})
}

func TestDiskThatIsFullFromTheStart(t *testing.T) {
	_, err := newWriter("run.jsonl", &disk{}, func(err error) { t.Errorf("said twice: %v", err) })
	wantError(t, err, syscall.ENOSPC.Error())
}

func TestNoEventWaitsASecond(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		d := &disk{room: 1 << 20}
		w, _ := newWriter("run.jsonl", d, nil)
		defer w.Close()
		// Steady traffic must not put the flush off.
		events := run(epoch, 0, alice, bob, alice, bob, alice, bob, alice, bob, alice, bob, alice, bob)
		const step = 100 * time.Millisecond
		for i, e := range events {
			w.Observe(e)
			time.Sleep(step)
			w.mu.Lock()
			written := d.String()
			w.mu.Unlock()
			if due := i + 2 - int(time.Second/step); due > 0 && !strings.HasPrefix(written, encode(events[:due])) {
				t.Fatalf("event %d is a second old and not written", due)
			}
		}
	})
}

const writeUntilKilled = "CAPTURE_TEST_WRITE_UNTIL_KILLED"

func writeAndWait(path string) {
	w, err := Create(path, false, nil)
	if err != nil {
		panic(err)
	}
	rec, _ := traffic.NewRecorder(traffic.Options{}, w)
	rec.Record(&event{Kind: traffic.KindRequest, Caller: alice, Path: "/last"})
	io.Copy(io.Discard, os.Stdin) //nolint:errcheck // it ends only if the test has died
	os.Exit(1)
}

func TestKilledProcessLeavesItsEvents(t *testing.T) {
	path := filepath.Join(t.TempDir(), "run.jsonl")
	cmd := exec.CommandContext(t.Context(), os.Args[0])
	cmd.Env = append(os.Environ(), writeUntilKilled+"="+path)
	if _, err := cmd.StdinPipe(); err != nil {
		t.Fatal(err)
	}
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	for deadline := time.Now().Add(time.Minute); time.Now().Before(deadline); time.Sleep(10 * time.Millisecond) {
		if b, _ := os.ReadFile(path); bytes.Contains(b, []byte("/last")) {
			break
		}
	}
	if err := cmd.Process.Kill(); err != nil || cmd.Wait() == nil {
		t.Fatalf("the process was not killed: %v", err)
	}
	got := readFile(t, path)
	if got.wantGap(t, "no closing record"); got.kinds() != "start request gap" {
		t.Errorf("got %s", show(got))
	}
}

func TestLargeBodyIsWrittenLikeAnyOther(t *testing.T) {
	events := run(epoch, time.Second, alice, bob)
	large := `"` + strings.Repeat("x", flushSize) + `"`
	events[1].Body, events[2].Body, events[3].Body = []byte(large), []byte("[\n"+large+"]"), []byte(large)
	path := filepath.Join(t.TempDir(), "run.jsonl")
	w, err := Create(path, false, nil)
	if err != nil {
		t.Fatal(err)
	}
	for _, e := range events {
		w.Observe(e)
	}
	if err := w.Close(); err != nil {
		t.Fatal(err)
	}
	if got, _ := os.ReadFile(path); string(got) != encode(events) {
		t.Errorf("got %.300s", got)
	}
}
