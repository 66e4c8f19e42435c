package proxy

import (
	"bytes"
	"encoding/json"
	"net/http"
	"strings"
	"sync"
)

const (
	bufferSize = 32 << 10
	// maxReused is the size of the largest message whose memory serves another. An event may keep a larger one's.
	maxReused = 1 << 20
	jsonSpace = " \t\r\n"
)

var (
	buffers  = sync.Pool{New: func() any { return new([bufferSize]byte) }}
	messages = sync.Pool{New: func() any { return new(message) }}
)

// message collects a body as it passes, and tells when its receiver could act on it.
type message struct {
	buf    []byte
	stated int64 // its Content-Length, or -1

	// The state of the search for the end of a JSON value.
	scanned, depth    int
	inString, escaped bool
	notJSON           bool
}

func newMessage(stated int64) *message {
	m := messages.Get().(*message)
	*m = message{buf: m.buf[:0], stated: stated}
	return m
}

func (m *message) free() {
	if cap(m.buf) <= maxReused {
		messages.Put(m)
	}
}

// reserve makes room for n more bytes. It believes the stated size only as far
// as bytes arrive, so that a header alone can claim little memory.
func (m *message) reserve(n int) {
	needed := len(m.buf) + n
	if needed <= cap(m.buf) {
		return
	}
	size := int64(2 * cap(m.buf))
	if m.stated >= 0 {
		// Steps that lead up to the stated size copy only a seventh of it.
		for size = m.stated; size/8 >= int64(needed); {
			size /= 8
		}
	}
	m.buf = append(make([]byte, 0, max(int(size), needed)), m.buf...)
}

func (m *message) add(chunk []byte) {
	m.reserve(len(chunk))
	m.buf = append(m.buf, chunk...)
}

// isWhole reports whether the latest n bytes complete the message, even if HTTP
// has yet to say so: a peer may act on JSON as soon as its last bracket arrives.
func (m *message) isWhole(n int) bool {
	if int64(len(m.buf)) == m.stated {
		return true
	}
	latest := bytes.TrimRight(m.buf[len(m.buf)-n:], jsonSpace)
	if m.notJSON || len(latest) == 0 || latest[len(latest)-1] != '}' && latest[len(latest)-1] != ']' {
		return false
	}
	for _, c := range m.buf[m.scanned:] {
		switch {
		case m.escaped:
			m.escaped = false
		case c == '"':
			m.inString = !m.inString
		case m.inString:
			m.escaped = c == '\\'
		case c == '{' || c == '[':
			m.depth++
		case c == '}' || c == ']':
			m.depth--
		}
	}
	if m.scanned = len(m.buf); m.depth > 0 {
		return false
	}
	m.notJSON = !json.Valid(m.buf)
	return !m.notJSON
}

// codingOf returns a body's content codings, which may be listed on several lines.
func codingOf(h http.Header) string { return strings.Join(h["Content-Encoding"], ",") }

func isBlank(b []byte) bool { return len(bytes.TrimLeft(b, jsonSpace)) == 0 }
