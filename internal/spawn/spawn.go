// Package spawn starts a server so that it can be ended together with whatever
// it starts, and passes its log on without secrets.
package spawn

import (
	"bufio"
	"errors"
	"io"
)

// CopyLog passes each line through redact until from ends. With no to, it drops them.
func CopyLog(to io.Writer, from io.Reader, redact func(string) string) {
	r := bufio.NewReaderSize(from, 128<<10)
	for {
		line, err := r.ReadSlice('\n')
		if to != nil && len(line) > 0 {
			// A log that cannot be written must not block the server.
			_, _ = io.WriteString(to, redact(string(line)))
		}
		if err != nil && !errors.Is(err, bufio.ErrBufferFull) {
			return
		}
	}
}
