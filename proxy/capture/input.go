package capture

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zlib"
	"github.com/klauspost/compress/zstd"
	"github.com/tidwall/gjson"

	"github.com/crosstalk/crosstalk/internal/wire"
)

const (
	readSize = 64 << 10
	// sniffSize is how much of its start tells what a file is.
	sniffSize = 1024
	// maxZstdWindow is what zstd itself decompresses unless told otherwise.
	maxZstdWindow = 128 << 20
)

// Input is a capture or a HAR file, plain or compressed with gzip or zstd. Its
// content tells which, not its name.
type Input struct {
	// Name stands for the input in errors and gaps. The default is Path.
	Name string
	// Path is opened if Reader is nil. The side files of a HAR are looked for in its folder.
	Path string
	// Reader is read to its end, and not closed.
	Reader io.Reader
}

// An opened input is ready to be read as UTF-8 text.
type opened struct {
	Input
	file *os.File
	zstd *zstd.Decoder
	text *bufio.Reader
}

func open(in Input) (_ *opened, err error) {
	o := &opened{Input: in}
	if o.Name == "" {
		o.Name = in.Path
	}
	if o.Name == "" {
		o.Name = "input"
	}
	defer func() {
		if err != nil {
			o.close()
			err = unreadable(o.Name, err)
		}
	}()
	if o.Reader == nil {
		if o.file, err = os.Open(in.Path); err != nil {
			return nil, err
		}
		o.Reader = o.file
	}
	plain, err := o.decompress(bufio.NewReaderSize(o.Reader, readSize))
	if err != nil {
		return nil, err
	}
	o.text = bufio.NewReaderSize(wire.TextReader(plain), readSize)
	return o, nil
}

func (o *opened) decompress(r *bufio.Reader) (_ io.Reader, err error) {
	magic, err := r.Peek(4)
	switch {
	case err != nil && !errors.Is(err, io.EOF):
		return nil, err
	case bytes.HasPrefix(magic, []byte("\x1f\x8b")):
		return gzip.NewReader(r)
	case bytes.HasPrefix(magic, []byte("\x78\xda")): // mitmproxy's .zhar
		return zlib.NewReader(r)
	case bytes.HasPrefix(magic, []byte("\x28\xb5\x2f\xfd")), bytes.HasSuffix(magic, []byte("\x2a\x4d\x18")): // pzstd starts with a skippable frame
		o.zstd, err = zstd.NewReader(r, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(maxZstdWindow))
		return o.zstd, err
	}
	return r, nil
}

func (o *opened) close() {
	if o.zstd != nil {
		o.zstd.Close()
	}
	if o.file != nil {
		o.file.Close()
	}
}

type contents int

const (
	captureFile contents = iota
	harFile
	harArchive
)

// sniff tells what the input holds, or names the cause if it is nothing to audit.
func (o *opened) sniff() (contents, error) {
	head, err := o.text.Peek(sniffSize)
	if err != nil && !errors.Is(err, io.EOF) && len(head) < len(header) {
		return 0, unreadable(o.Name, err)
	}
	start := strings.TrimSpace(string(head))
	first, _, _ := strings.Cut(start, "\n")
	name := gjson.Get(start, "format").Str
	const wanted = "give a file that --capture wrote, or a HAR file"
	refuse := func(cause, hint string) (contents, error) {
		return 0, fmt.Errorf("%s %s\nhint: %s", o.Name, cause, hint)
	}
	switch {
	case start == "":
		return refuse("is empty", wanted)
	case strings.HasPrefix(start, "PK\x03\x04"):
		return harArchive, nil
	case strings.HasPrefix(start, "{\x00"), strings.HasPrefix(start, "\x00{"), strings.HasPrefix(start, "\x00\x00"):
		return refuse("is not UTF-8: it looks like UTF-32, or UTF-16 without a byte order mark", "save it as UTF-8")
	case start[0] != '{':
		return refuse("is neither a capture nor a HAR file: it does not start with a JSON object", wanted+", plain or compressed with gzip or zstd")
	case strings.HasPrefix(name, formatFamily) && name != format:
		return 0, unknownFormat(o.Name, name)
	case name == format && !gjson.Valid(first):
		return refuse("is a capture that has been reformatted: it no longer has one record on each line", "restore it with jq -c .")
	case name == format:
		return captureFile, nil
	case strings.HasPrefix(gjson.Get(start, "schema").Str, "crosstalk/report/"):
		return refuse("is a report, not a capture", wanted)
	case gjson.Get(first, "seq").Exists(), gjson.Get(first, "credential").Exists():
		return refuse("is part of a capture: its first line, which names the format, is missing", "give the whole file")
	}
	return harFile, nil
}

func unreadable(name string, err error) error {
	return fmt.Errorf("cannot read %s: %w\nhint: give a whole capture or HAR file that you may read", name, reason(err))
}

func unknownFormat(file, name string) error {
	return fmt.Errorf("%s has the format %.40q, and this version reads only %s\nhint: a newer Crosstalk wrote it; upgrade to audit it", file, name, format)
}
