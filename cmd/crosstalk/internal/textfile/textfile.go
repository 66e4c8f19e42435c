// Package textfile reads the small files that people write by hand. It returns
// the same UTF-8 text whatever byte order mark or line ending an editor chose.
package textfile

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"strings"

	"github.com/crosstalk/crosstalk/internal/wire"
)

// Read returns the text of the file at path, which may hold up to limit bytes.
// Its errors do not repeat the path.
func Read(path string, limit int) (string, error) {
	f, err := os.Open(path)
	if err != nil {
		return "", withoutPath(err)
	}
	defer f.Close()
	raw, err := io.ReadAll(io.LimitReader(f, int64(limit)+1))
	if err != nil {
		return "", withoutPath(err)
	}
	if len(raw) > limit {
		return "", fmt.Errorf("it is larger than the limit of %d KiB", limit>>10)
	}
	return Decode(raw)
}

var newlines = strings.NewReplacer("\r\n", "\n", "\r", "\n")

// Decode turns UTF-8, or UTF-16 with a byte order mark, into text.
func Decode(raw []byte) (string, error) {
	text := newlines.Replace(strings.ToValidUTF8(string(wire.Text(raw)), "\ufffd"))
	if at := strings.IndexAny(text, "\x00\ufffd"); at >= 0 {
		return "", fmt.Errorf("line %d is not UTF-8 text", 1+strings.Count(text[:at], "\n"))
	}
	return text, nil
}

func withoutPath(err error) error {
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		return pathErr.Err
	}
	return err
}
