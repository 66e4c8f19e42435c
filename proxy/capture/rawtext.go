package capture

import (
	"bytes"
	"errors"
	"fmt"
	"strings"
	"unicode/utf8"

	"github.com/segmentio/encoding/json"
	"github.com/tidwall/gjson"

	"github.com/crosstalk/crosstalk/internal/escape"
)

// rawText is text as it came off the wire. Header values and Basic user names need
// not be UTF-8, and replacing their odd bytes could merge two users. Such a byte is
// written as the lone surrogate \udc80 to \udcff, which no text can hold.
type rawText string

func (t rawText) MarshalJSON() ([]byte, error) {
	b := make([]byte, 0, len(t)+2)
	if utf8.ValidString(string(t)) {
		return json.AppendEscape(b, string(t), 0), nil
	}
	b = append(b, '"')
	for rest := string(t); rest != ""; {
		r, size := utf8.DecodeRuneInString(rest)
		if r == utf8.RuneError && size == 1 {
			b = fmt.Appendf(b, `\udc%02x`, rest[0])
		} else {
			quoted := json.AppendEscape(nil, rest[:size], 0)
			b = append(b, quoted[1:len(quoted)-1]...)
		}
		rest = rest[size:]
	}
	return append(b, '"'), nil
}

func (t *rawText) UnmarshalJSON(b []byte) error {
	if !bytes.HasPrefix(b, []byte(`"`)) {
		return errors.New("not a string")
	}
	*t = rawText(escape.Undo(string(b[1:len(b)-1]), escape.JSON))
	return nil
}

// readString is the same for a string in a HAR file, which Python writes so too.
// The result shares no memory with the file.
func readString(r gjson.Result) string {
	if r.Type != gjson.String {
		return ""
	}
	return strings.Clone(escape.Undo(r.Raw[1:len(r.Raw)-1], escape.JSON))
}
