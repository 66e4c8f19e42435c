package capture

import (
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/segmentio/encoding/json"
	"github.com/tidwall/gjson"
)

// Header values and Basic user names need not be UTF-8, and replacing their odd
// bytes could merge two users. Such a byte is written as the lone surrogate
// \udc80 to \udcff, which no text can hold.
const oddByte = `\udc`

func appendString(b []byte, s string) []byte {
	const hex = "0123456789abcdef"
	b = append(b, '"')
	from := 0
	for i := 0; i < len(s); i++ {
		c := s[i]
		if c >= ' ' && c < utf8.RuneSelf && c != '"' && c != '\\' {
			continue
		}
		if _, size := utf8.DecodeRuneInString(s[i:]); size > 1 {
			i += size - 1
			continue
		}
		b = append(b, s[from:i]...)
		from = i + 1
		switch {
		case c < ' ':
			b = append(append(b, `\u00`...), hex[c>>4], hex[c&15])
		case c >= utf8.RuneSelf:
			b = append(append(b, oddByte...), hex[c>>4], hex[c&15])
		default:
			b = append(b, '\\', c)
		}
	}
	return append(append(b, s[from:]...), '"')
}

// readString returns a string that shares no memory with the line it stood in.
func readString(r gjson.Result) string {
	if r.Type != gjson.String || len(r.Raw) == len(r.Str)+2 || !strings.Contains(r.Raw, oddByte) {
		return strings.Clone(r.Str)
	}
	var out strings.Builder
	raw, from := r.Raw[1:len(r.Raw)-1], 0
	for i := 0; i < len(raw); i++ {
		if raw[i] != '\\' {
			continue
		}
		if raw[i+1] != 'u' {
			i++
			continue
		}
		switch unit, _ := strconv.ParseUint(raw[i+2:i+6], 16, 16); {
		case unit >= 0xd800 && unit < 0xdc00 && strings.HasPrefix(raw[i+6:], `\u`):
			i += 11 // a pair, whose second half may look like an odd byte
		case unit >= 0xdc80 && unit <= 0xdcff:
			out.WriteString(gjson.Parse(`"` + raw[from:i] + `"`).Str)
			out.WriteByte(byte(unit))
			from = i + 6
		}
	}
	return out.String() + gjson.Parse(`"`+raw[from:]+`"`).Str
}

// valid reports whether s is JSON that nests no deeper than maxDepth.
func valid(s []byte) bool {
	return (len(s) <= maxDepth || !tooDeep(s)) && json.Valid(s)
}

func tooDeep(s []byte) bool {
	depth, quoted := 0, false
	for i := 0; i < len(s) && depth <= maxDepth; i++ {
		switch c := s[i]; {
		case c == '\\':
			i++
		case c == '"':
			quoted = !quoted
		case quoted:
		case c == '[' || c == '{':
			depth++
		case c == ']' || c == '}':
			depth--
		}
	}
	return depth > maxDepth
}
