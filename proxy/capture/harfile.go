package capture

import (
	"archive/zip"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"

	"github.com/tidwall/gjson"

	"github.com/crosstalk/crosstalk/internal/wire"
)

const (
	// maxHAR bounds a HAR file, and likewise its side files together, in bytes.
	maxHAR = 512 << 20
	// maxEntry bounds one entry, which has to be held whole, and one side file.
	maxEntry = 128 << 20
)

var (
	errLargeHAR = fmt.Errorf("it is past the limit of %d MiB for a HAR file, or of %d MiB for one entry", maxHAR>>20, maxEntry>>20)
	errBadEntry = errors.New("is not a valid HAR file")
	errNotHAR   = errors.New("it has no log.entries")
)

// loadHAR returns the entries of a HAR file or archive that may be MCP.
func loadHAR(o *opened, kind contents) ([]*entry, error) {
	loader := &harLoader{budget: maxHAR}
	var err error
	if kind == harArchive {
		err = loader.archive(o)
	} else {
		err = loader.plain(o)
	}
	syntax, malformed := errors.AsType[*json.SyntaxError](err)
	switch {
	case err == nil:
		return loader.entries, nil
	case errors.Is(err, errNotHAR):
		return nil, fmt.Errorf("%s is neither a capture nor a HAR file: %w\nhint: give a file that --capture wrote, or export the requests as HAR", o.Name, err)
	case errors.Is(err, errLargeHAR):
		return nil, fmt.Errorf("cannot read %s: %w\nhint: export only the MCP server's requests, or record them with --capture", o.Name, err)
	case errors.Is(err, io.ErrUnexpectedEOF), errors.Is(err, io.EOF):
		return nil, fmt.Errorf("%s is cut short after %d entries\nhint: export it again, and let the tool finish writing", o.Name, loader.count)
	case errors.Is(err, errBadEntry):
		return nil, fmt.Errorf("%s %w\nhint: export it again, and do not edit it", o.Name, err)
	case malformed:
		return nil, fmt.Errorf("%s is not valid JSON after %d entries: %w\nhint: export it again, and do not edit it", o.Name, loader.count, syntax)
	}
	return nil, unreadable(o.Name, err)
}

type harLoader struct {
	// side holds the bodies that Playwright stores apart; nil if there is no folder to look in.
	side    fs.FS
	budget  int64 // what side files may still take
	creator string
	count   int
	entries []*entry
}

func (l *harLoader) plain(o *opened) error {
	if o.file != nil {
		if info, err := o.file.Stat(); err == nil && info.Size() > maxHAR {
			return errLargeHAR
		}
		// A root keeps a name in the HAR, or a link, from leading out of its folder.
		if root, err := os.OpenRoot(filepath.Dir(o.Path)); err == nil {
			defer root.Close()
			l.side = root.FS()
		}
	}
	return l.decode(o.text)
}

// archive reads the zip file in which Playwright packs a HAR with its bodies.
func (l *harLoader) archive(o *opened) error {
	if o.file == nil {
		return errors.New("a zip archive cannot be read from a pipe")
	}
	archive, err := zip.OpenReader(o.Path)
	if err != nil {
		return err
	}
	defer archive.Close()
	names, _ := fs.Glob(archive, "*.har") // the pattern is well-formed
	if len(names) != 1 {
		return fmt.Errorf("it is a zip archive with %d .har files at its top, not one", len(names))
	}
	f, err := archive.Open(names[0])
	if err != nil {
		return err
	}
	defer f.Close()
	l.side = archive
	return l.decode(wire.TextReader(f))
}

// decode holds one entry at a time, so a browser's images and scripts cost no memory.
func (l *harLoader) decode(r io.Reader) error {
	bounded := &boundedReader{from: r}
	dec := json.NewDecoder(bounded)
	bounded.decoded = dec.InputOffset
	var err error
	// Files that were joined end to end are read to the last.
	for more := true; more && err == nil; more = dec.More() {
		err = l.member(dec, "log", func() error {
			return l.member(dec, "entries", func() error { return l.array(dec) })
		})
	}
	if err == nil {
		// More hides a read error, such as a checksum that does not match.
		if _, err = dec.Token(); errors.Is(err, io.EOF) {
			return nil
		}
	}
	return err
}

// A boundedReader fails once the file, or the value being decoded, is past its limit.
type boundedReader struct {
	from    io.Reader
	read    int64
	decoded func() int64
}

func (b *boundedReader) Read(p []byte) (int, error) {
	if b.read > maxHAR || b.read-b.decoded() > maxEntry {
		return 0, errLargeHAR
	}
	n, err := b.from.Read(p)
	b.read += int64(n)
	return n, err
}

// member reads an object, and calls read at the value of name.
func (l *harLoader) member(dec *json.Decoder, name string, read func() error) error {
	if err := expect(dec, '{'); err != nil {
		return err
	}
	found := false
	var other json.RawMessage
	for dec.More() {
		key, err := dec.Token()
		if key == name {
			found, err = true, read()
		} else if err == nil {
			if err = dec.Decode(&other); key == "creator" {
				l.creator = gjson.GetBytes(other, "name").Str
			}
		}
		if err != nil {
			return err
		}
	}
	if err := expect(dec, '}'); err != nil || found {
		return err
	}
	return errNotHAR
}

func (l *harLoader) array(dec *json.Decoder) error {
	if err := expect(dec, '['); err != nil {
		return err
	}
	var raw json.RawMessage
	for dec.More() {
		if err := dec.Decode(&raw); err != nil {
			return err
		}
		l.count++
		e, err := l.entry(gjson.ParseBytes(raw))
		if err != nil {
			return fmt.Errorf("%w: entry %d: %w", errBadEntry, l.count, err)
		}
		if l.budget < 0 {
			return errLargeHAR
		}
		if e != nil {
			l.entries = append(l.entries, e)
		}
	}
	return expect(dec, ']')
}

func expect(dec *json.Decoder, want json.Delim) error {
	token, err := dec.Token()
	if err == nil && token != want {
		return errNotHAR
	}
	return err
}

// sideFile returns a body that is stored apart. One past the limit is cut, and still too large to analyse.
func (l *harLoader) sideFile(name string) ([]byte, bool) {
	if l.side == nil {
		return nil, false
	}
	name = path.Clean(filepath.ToSlash(name))
	// Opening a named pipe would wait for ever.
	if info, err := fs.Stat(l.side, name); err != nil || !info.Mode().IsRegular() {
		return nil, false
	}
	f, err := l.side.Open(name)
	if err != nil {
		return nil, false
	}
	defer f.Close()
	b, err := io.ReadAll(io.LimitReader(f, maxEntry))
	l.budget -= int64(len(b))
	return b, err == nil
}
