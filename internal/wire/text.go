package wire

import (
	"bytes"
	"io"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// Text drops a byte order mark, and decodes UTF-16 that has one. It returns b
// itself if that is UTF-8 without a mark. Bytes that are not UTF-8 stay as they are.
func Text(b []byte) []byte {
	if len(b) == 0 || b[0] < 0xef {
		return b // no mark starts so, and large messages are not copied for nothing
	}
	text, _, _ := transform.Bytes(unicode.BOMOverride(transform.Nop), b) // it replaces, and never fails
	return text
}

// TextReader is Text for a stream.
func TextReader(r io.Reader) io.Reader {
	return transform.NewReader(r, unicode.BOMOverride(transform.Nop))
}

// MaxDepth is how deeply the JSON of a message may nest.
const MaxDepth = 512

// NestsDeeper reports whether a JSON text nests more than so many levels. Ask
// before a recursive parser sees text from outside.
func NestsDeeper(json []byte, levels int) bool {
	if len(json) <= levels {
		return false
	}
	// Counting is much faster than walking. An object that follows another is no deeper than it.
	if opened := bytes.Count(json, []byte("{")) + bytes.Count(json, []byte("[")); opened <= levels || opened-bytes.Count(json, []byte("},{")) < levels {
		return false
	}
	for at, depth := 0, 0; at < len(json); at++ {
		switch json[at] {
		case '"':
			at = StringEnd(json, at) - 1
		case '{', '[':
			if depth++; depth > levels {
				return true
			}
		case '}', ']':
			depth--
		}
	}
	return false
}

// StringEnd returns the index after the JSON string that opens at json[start].
func StringEnd(json []byte, start int) int {
	for at := start + 1; ; {
		i := bytes.IndexByte(json[at:], '"')
		if i < 0 {
			return len(json)
		}
		at += i + 1
		slashes := 0
		for json[at-2-slashes] == '\\' {
			slashes++
		}
		if slashes%2 == 0 {
			return at
		}
	}
}
