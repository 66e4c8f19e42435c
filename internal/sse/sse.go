// Package sse parses server-sent events as they arrive.
//
// It follows the WHATWG rules for line ends, comments and the byte order mark,
// and the result does not depend on how the stream is cut into chunks. Unlike a
// browser it also reports an event that has an id and no data, and it does not
// carry an id over to later events. It holds at most one event, of bounded size.
package sse

import (
	"bytes"
	"mime"
	"strconv"
	"strings"

	"github.com/crosstalk/crosstalk/internal/wire"
)

// DefaultLimit is the size of the largest event that is kept, unless another is set.
const DefaultLimit = wire.MaxMessage

// Event is one server-sent event.
type Event struct {
	// Type is the event field; empty means "message".
	Type string
	ID   string
	Data []byte
	// TooLarge marks an event past the limit. Its Data is dropped.
	TooLarge bool
}

// IsStream reports whether a Content-Type announces server-sent events.
func IsStream(contentType string) bool {
	const name = "text/event-stream"
	if len(contentType) < len(name) || !strings.EqualFold(contentType[:len(name)], name) {
		return false
	}
	media, _, _ := mime.ParseMediaType(contentType)
	return media == name || media == ""
}

// Parser is fed a stream chunk by chunk. The zero value is ready for use.
type Parser struct {
	// Limit bounds an event's lines, in bytes; 0 means DefaultLimit.
	Limit int
	// OnUnused, if set, gets the text of each comment, and of each known field that
	// ends up in no event. The text is valid only during the call.
	OnUnused func(text []byte)

	event   Event
	hasData bool
	size    int    // of the event's finished lines
	line    []byte // the start of a line whose end has not come
	skip    bool   // the current line is past the limit
	afterCR bool
	started bool
	stray   bool
}

// Feed parses chunk and calls emit for each event that it completes. The
// event's Data is valid only during that call.
func (p *Parser) Feed(chunk []byte, emit func(Event)) {
	borrowed := false // whether event.Data points into chunk
	for len(chunk) > 0 {
		if p.afterCR && chunk[0] == '\n' {
			p.afterCR, chunk = false, chunk[1:]
			continue
		}
		p.afterCR = false
		end := lineEnd(chunk)
		if end < 0 {
			p.hold(chunk)
			break
		}
		line := chunk[:end:end]
		p.afterCR, chunk = chunk[end] == '\r', chunk[end+1:]
		if len(p.line) > 0 || p.skip || p.size+len(line) > p.limit() {
			p.hold(line)
			line, p.line = p.line, nil
		}
		if !p.started {
			p.started, line = true, wire.Text(line)
		}
		switch {
		case p.skip:
			p.skip = false
		case len(line) == 0:
			if p.hasData || p.event.ID != "" || p.event.TooLarge {
				emit(p.event)
			} else {
				p.unused([]byte(p.event.Type))
			}
			p.event, p.hasData, p.size = Event{}, false, 0
		default:
			first := !p.hasData
			p.field(line)
			borrowed = borrowed || first && p.hasData
		}
	}
	if borrowed {
		p.event.Data = bytes.Clone(p.event.Data)
	}
}

// Pending reports whether part of an event has been read. At the end of a
// stream, that part is lost.
func (p *Parser) Pending() bool {
	return p.hasData || p.event.Type != "" || p.event.TooLarge || len(p.line) > 0 && p.line[0] != ':'
}

// Cut is told that the stream was cut short. It forgets a last line that
// had only begun a field's name, which would otherwise count as stray.
func (p *Parser) Cut() {
	for _, name := range [...]string{"data", "event", "id", "retry"} {
		if bytes.HasPrefix([]byte(name), p.line) {
			p.line = nil
		}
	}
}

// Stray reports whether the stream has had a line that is neither a known field
// nor a comment. Such a line is in no event.
func (p *Parser) Stray() bool { return p.stray }

func (p *Parser) limit() int {
	if p.Limit > 0 {
		return p.Limit
	}
	return DefaultLimit
}

func (p *Parser) hold(part []byte) {
	if p.skip || p.size+len(p.line)+len(part) > p.limit() {
		p.skip, p.line = true, nil
		p.event.TooLarge, p.event.Data = true, nil
		return
	}
	if need := len(p.line) + len(part); need > cap(p.line) {
		// append grows a long slice by a quarter, and would copy a large event five times over.
		p.line = append(make([]byte, 0, min(2*need, p.limit())), p.line...)
	}
	p.line = append(p.line, part...)
}

func (p *Parser) field(line []byte) {
	name, value, _ := bytes.Cut(line, []byte(":"))
	value = bytes.TrimPrefix(value, []byte(" "))
	switch string(name) {
	case "event":
		p.unused([]byte(p.event.Type))
		p.event.Type = string(value)
	case "id":
		if bytes.IndexByte(value, 0) >= 0 {
			p.unused(value)
			return
		}
		p.unused([]byte(p.event.ID))
		p.event.ID = string(value)
	case "data":
		switch {
		case p.event.TooLarge:
		case p.hasData:
			p.event.Data = append(append(p.event.Data, '\n'), value...)
		default:
			p.event.Data = value
		}
		p.hasData = true
	case "":
		p.unused(value)
		return
	case "retry":
		if _, err := strconv.ParseUint(string(value), 10, 32); err != nil {
			p.unused(value)
		}
		return
	default:
		p.stray = p.stray || len(bytes.TrimSpace(line)) > 0
		return
	}
	if !p.event.TooLarge {
		p.size += len(line)
	}
}

func (p *Parser) unused(text []byte) {
	if p.OnUnused != nil && len(text) > 0 {
		p.OnUnused(text)
	}
}

// lineEnd looks in windows, so that a stream with only one kind of line end is
// not searched to its end for the other at every line.
func lineEnd(b []byte) int {
	const window = 512
	for at := 0; at < len(b); at += window {
		part := b[at:min(at+window, len(b))]
		lf := bytes.IndexByte(part, '\n')
		if lf >= 0 {
			part = part[:lf]
		}
		if cr := bytes.IndexByte(part, '\r'); cr >= 0 {
			return at + cr
		}
		if lf >= 0 {
			return at + lf
		}
	}
	return -1
}
