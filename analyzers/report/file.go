package report

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/crosstalk/crosstalk/analyzers"
)

type form func(io.Writer, *analyzers.Result, Options) error

func formOf(path string) (form, error) {
	switch strings.ToLower(filepath.Ext(path)) {
	case ".json":
		return JSON, nil
	case ".sarif":
		return SARIF, nil
	case ".xml":
		return JUnit, nil
	case ".md":
		return Markdown, nil
	case ".html":
		return HTML, nil
	case ".txt":
		return Text, nil
	}
	return nil, fmt.Errorf("report %s: the extension names no known form\n"+
		"hint: end the name in .json, .sarif, .xml (JUnit), .md, .html or .txt", path)
}

// Check reports whether WriteFile could write to path, so that a mistake shows
// before a run and not after it. It leaves nothing behind.
func Check(path string) error {
	if _, err := formOf(path); err != nil {
		return err
	}
	draft, _, err := createDraft(path)
	if err != nil {
		return cannotWrite(path, err)
	}
	return errors.Join(draft.Close(), os.Remove(draft.Name()))
}

// WriteFile writes the result in the form that the extension of path names:
// .json, .sarif, .xml (JUnit), .md, .html or .txt. A reader sees the old file or
// the whole new one, never a part. A new file has mode 0600, as it quotes
// traffic; an existing one keeps its mode.
func WriteFile(path string, r *analyzers.Result, o Options) error {
	write, err := formOf(path)
	if err != nil {
		return err
	}
	o.Color, o.Streamed, o.Width = false, false, 0 // these describe the terminal
	var content bytes.Buffer
	if err := write(&content, r, o); err != nil {
		return fmt.Errorf("report %s: %w", path, err)
	}
	if err := replace(path, content.Bytes()); err != nil {
		return cannotWrite(path, err)
	}
	return nil
}

func replace(path string, content []byte) error {
	draft, final, err := createDraft(path)
	if err != nil {
		return err
	}
	defer os.Remove(draft.Name())
	if old, err := os.Stat(final); err == nil {
		_ = draft.Chmod(old.Mode().Perm()) // some file systems have no modes
	}
	_, err = draft.Write(content)
	if err := errors.Join(err, draft.Sync(), draft.Close()); err != nil {
		return err
	}
	return os.Rename(draft.Name(), final)
}

var errNotFile = errors.New("it exists and is not a regular file")

// createDraft creates a temporary file that can be renamed to final, the file
// that path names once links are followed.
func createDraft(path string) (draft *os.File, final string, err error) {
	if info, err := os.Stat(path); err == nil && !info.Mode().IsRegular() {
		return nil, "", errNotFile
	} else if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, "", err
	}
	if final, err = filepath.EvalSymlinks(path); err != nil {
		final = path
	}
	draft, err = os.CreateTemp(filepath.Dir(final), ".crosstalk-report-*")
	return draft, final, err
}

func cannotWrite(path string, err error) error {
	if failed, ok := errors.AsType[*fs.PathError](err); ok {
		err = failed.Err // the draft's name would only confuse
	}
	hint := "name a file in a directory that you can write to and that has room"
	if errors.Is(err, fs.ErrNotExist) {
		hint = "create the directory " + filepath.Dir(path) + " first"
	}
	return fmt.Errorf("cannot write report %s: %w\nhint: %s", path, err, hint)
}
