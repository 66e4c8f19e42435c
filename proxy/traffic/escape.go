package traffic

import (
	"bytes"
	"encoding/hex"
)

// A secret can hide behind percent-encoding or JSON's optional escapes, nested to
// any depth. Text is therefore also searched with those undone, and what is found
// there is traced back to the text as it came.

// hasEscapes reports whether unescape could change text.
func hasEscapes(text []byte) bool {
	for _, lead := range []byte(`%\`) {
		for at := 0; ; {
			i := bytes.IndexByte(text[at:], lead)
			if i < 0 {
				break
			}
			_, width, escaped := nextByte(text[at+i:], true)
			if escaped {
				return true
			}
			at += i + width
		}
	}
	return false
}

// nextByte returns the byte that text starts with, and how long its spelling is.
// A run of backslashes that escapes nothing of interest counts as one.
func nextByte(text []byte, percent bool) (c byte, width int, escaped bool) {
	var decoded [1]byte
	isHex := func(at int) bool {
		if at+2 > len(text) {
			return false
		}
		_, err := hex.Decode(decoded[:], text[at:at+2])
		return err == nil
	}
	switch c, width = text[0], 1; {
	case c == '%' && percent:
		for c == '%' && isHex(width) {
			c, width, escaped = decoded[0], width+2, true
		}
	case c == '\\':
		for width < len(text) && text[width] == '\\' {
			width++
		}
		if rest := text[width:]; len(rest) > 0 && rest[0] == '/' {
			return '/', width + 1, true
		} else if bytes.HasPrefix(rest, []byte("u00")) && isHex(width+3) && decoded[0] < 0x80 {
			return decoded[0], width + 5, true
		}
	}
	return c, width, escaped
}

func unescape(text []byte, percent bool) []byte {
	if bytes.IndexByte(text, '\\') < 0 && bytes.IndexByte(text, '%') < 0 {
		return text
	}
	out := make([]byte, 0, len(text))
	for len(text) > 0 {
		c, width := text[0], 1
		if c == '%' || c == '\\' {
			c, width, _ = nextByte(text, percent)
		}
		out, text = append(out, c), text[width:]
	}
	return out
}

// traceBack turns spans of unescape(text), sorted and apart, into spans of text.
func traceBack(text []byte, spans []span) {
	raw, plain := 0, 0
	seek := func(to int) int {
		for ; plain < to; plain++ {
			_, width, _ := nextByte(text[raw:], true)
			raw += width
		}
		return raw
	}
	for i := range spans {
		spans[i].start = seek(spans[i].start)
		spans[i].end = seek(spans[i].end)
	}
}
