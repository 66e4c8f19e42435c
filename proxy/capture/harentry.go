package capture

import (
	"cmp"
	"encoding/base64"
	"errors"
	"net/http"
	"net/url"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/tidwall/gjson"
	"golang.org/x/text/encoding/charmap"

	"github.com/crosstalk/crosstalk/internal/sse"
	"github.com/crosstalk/crosstalk/internal/wire"
	"github.com/crosstalk/crosstalk/proxy/traffic"
)

// An entry is one exchange of a HAR file, without the habits of the tool that saved it.
type entry struct {
	started, answered, ended time.Time
	// tick is the precision of started.
	tick time.Duration

	method            string
	url               *url.URL
	request, response part
	status            int
	refused           bool // no connection was made, so nothing can have been missed
	// messages holds a stream's events. They have times only if a browser noted them.
	messages []message
}

// A part is a request or a response.
type part struct {
	header http.Header
	body   []byte
	// lost is set if the body was not recorded, or not whole.
	lost *traffic.Gap
}

func (e *entry) stream() bool { return sse.IsStream(e.response.header.Get("Content-Type")) }

// entry returns nil for an entry that is not MCP.
func (l *harLoader) entry(raw gjson.Result) (*entry, error) {
	request, response := raw.Get("request"), raw.Get("response")
	e := &entry{method: strings.ToUpper(readString(request.Get("method")))}
	if e.method == "" {
		return nil, errors.New("it has no request.method")
	}
	var err error
	if e.url, err = url.Parse(readString(request.Get("url"))); err != nil {
		// A browser lets through stray percent signs, which cannot have meant an escape.
		if e.url, err = url.Parse(strings.ReplaceAll(request.Get("url").Str, "%", "%25")); err != nil {
			e.url = &url.URL{}
		}
	}
	e.request = l.part(request, "postData", e.method == http.MethodPost)
	if !wire.IsMCP(e.method, e.url.Path, e.request.header, e.request.body) {
		return nil, nil
	}
	if err := e.setTimes(raw, l.creator); err != nil {
		return nil, err
	}
	e.status = int(response.Get("status").Int())
	failure := cmp.Or(response.Get("_error").Str, response.Get("_failureText").Str)
	e.refused = strings.Contains(failure, "CONNECTION_REFUSED") || strings.Contains(failure, "NAME_NOT_RESOLVED")
	e.response = l.part(response, "content", e.status == http.StatusOK && e.method != http.MethodDelete)
	if e.stream() {
		e.setMessages(raw)
	}
	return e, nil
}

func (e *entry) setTimes(raw gjson.Result, creator string) (err error) {
	started := strings.Replace(raw.Get("startedDateTime").Str, " ", "T", 1)
	if e.started, err = time.Parse(time.RFC3339, started); err != nil {
		if e.started, err = time.Parse("2006-01-02T15:04:05Z0700", started); err != nil {
			return errors.New("its startedDateTime is not a time with a zone, such as 2026-03-01T12:00:00.000Z")
		}
	}
	e.tick = time.Microsecond
	if e.started.Nanosecond()%int(time.Millisecond) == 0 {
		e.tick = time.Millisecond
	}
	timings := raw.Get("timings")
	sum := func(phases ...string) (total time.Duration) {
		for _, phase := range phases {
			total += milliseconds(timings.Get(phase))
		}
		return total
	}
	total := cmp.Or(milliseconds(raw.Get("time")), sum("blocked", "dns", "connect", "send", "wait", "receive")) // ssl is a part of connect
	if creator == "mitmproxy" {
		total = sum("send", "wait", "receive") // its time counts connecting twice
	}
	e.ended = e.started.Add(total)
	e.answered = e.started.Add(max(0, total-sum("receive")))
	return nil
}

// milliseconds reads a HAR duration, in which -1 stands for unknown.
func milliseconds(r gjson.Result) time.Duration {
	const year = 365 * 24 * 3600e3
	if ms := r.Float(); ms > 0 && ms < year {
		return time.Duration(ms * float64(time.Millisecond))
	}
	return 0
}

// part reads a request or a response. If it must have had a body, none means not recorded.
func (l *harLoader) part(raw gjson.Result, key string, hadBody bool) part {
	p := part{header: headers(raw)}
	content := raw.Get(key)
	if p.header.Get("Content-Type") == "" {
		p.header.Set("Content-Type", readString(content.Get("mimeType")))
	}
	size := content.Get("size").Int()
	if key == "postData" {
		size = raw.Get("bodySize").Int()
	}
	text := content.Get("text")
	binary := strings.EqualFold(cmp.Or(content.Get("encoding").Str, content.Get("_encoding").Str), "base64")
	switch file := content.Get("_file").Str; {
	case text.Str == "" && file != "":
		var found bool
		if p.body, found = l.sideFile(file); !found {
			return part{header: p.header, lost: noSideFile}
		}
	case binary:
		var err error
		if p.body, err = base64.RawStdEncoding.DecodeString(strings.TrimRight(text.Str, "=\r\n")); err != nil {
			return part{header: p.header, lost: undecodableBody}
		}
	default:
		p.body = asSent(readString(text), p.header.Get("Content-Type"), size)
	}
	// Most tools store the body decoded and keep the header all the same.
	if coding := p.header.Get("Content-Encoding"); wire.IsCoded(coding) && !wire.IsJSONRPC(p.body) {
		if decoded, err := wire.Decode(coding, p.body); err == nil && len(decoded) > 0 {
			p.body = decoded
		} else if !utf8.Valid(p.body) {
			return part{header: p.header, lost: undecodableBody}
		}
	}

	switch {
	case len(p.body) == 0 && (size > 0 || hadBody && p.header.Get("Content-Length") != "0"):
		p.lost = noBody
	case blanked(string(p.body[:min(len(p.body), 32)])) && len(p.body) <= 32:
		p.body, p.lost = nil, noBody
	case wire.IsJSONRPC(p.body) && size > int64(len(p.body)) && !valid(wire.Text(p.body)):
		p.lost = cutBody
	}
	return p
}

// asSent returns the bytes behind a body's text. MCP is UTF-8, but mitmproxy reads a
// stream that names no charset as Latin-1, and so saves a character for each byte.
func asSent(text, contentType string, size int64) []byte {
	contentType = strings.ToLower(contentType)
	readAsUTF8 := size == int64(len(text)) || strings.Contains(contentType, "json") || strings.Contains(contentType, "utf-8")
	if !readAsUTF8 || size == int64(utf8.RuneCountInString(text)) {
		if sent, err := charmap.ISO8859_1.NewEncoder().String(text); err == nil && utf8.ValidString(sent) {
			return []byte(sent)
		}
	}
	return []byte(text)
}

func headers(raw gjson.Result) http.Header {
	h := http.Header{}
	for _, field := range raw.Get("headers").Array() {
		if name := readString(field.Get("name")); name != "" && name[0] != ':' {
			h.Add(name, strings.Clone(field.Get("value").String()))
		}
	}
	// HTTP/2 sends each cookie as a header of its own, and some tools list them only apart.
	cookies := h.Values("Cookie")
	if len(cookies) == 0 && raw.Get("method").Exists() {
		for _, cookie := range raw.Get("cookies").Array() {
			cookies = append(cookies, cookie.Get("name").Str+"="+cookie.Get("value").Str)
		}
	}
	if len(cookies) > 0 {
		h.Set("Cookie", strings.Join(cookies, "; "))
	}
	return h
}

// blanked recognises what sanitizers leave of a header value or a body.
func blanked(value string) bool {
	value = strings.ToLower(strings.TrimSpace(value))
	if strings.HasSuffix(strings.TrimRight(value, "]>*_"), "redacted") {
		return true // also "Bearer [REDACTED]", and a JWT without its signature
	}
	last := value[strings.LastIndexByte(value, ' ')+1:]
	switch strings.Trim(last, "[]<>*_x") {
	case "", "filtered", "hidden", "masked", "obfuscated", "removed", "sanitized":
		return len(last) >= 3
	}
	return false
}
