package proxy

import (
	"bytes"
	"fmt"
	"slices"
	"strings"
	"testing"

	"golang.org/x/net/http2"
	"golang.org/x/net/http2/hpack"
)

// framePeer is one end of an HTTP/2 connection.
type framePeer struct {
	t       testing.TB
	conn    *peer
	frames  *http2.Framer
	block   bytes.Buffer
	encoder *hpack.Encoder
	// heard holds what each stream has received and the play has yet to look at.
	heard map[uint32][]heard
	// settings holds the other end's.
	settings map[http2.SettingID]uint32
}

// heard is a head, trailers, data, an end, a reset or the answer to a ping.
type heard struct {
	kind, text string
}

func newFramePeer(p *peer, settings ...http2.Setting) *framePeer {
	f := &framePeer{t: p.t, conn: p, frames: http2.NewFramer(p, p.in), heard: map[uint32][]heard{}, settings: map[http2.SettingID]uint32{}}
	f.encoder, f.frames.ReadMetaHeaders = hpack.NewEncoder(&f.block), hpack.NewDecoder(4096, nil)
	must(f.t, f.frames.WriteSettings(append(settings, http2.Setting{ID: http2.SettingInitialWindowSize, Val: 1 << 24})...))
	must(f.t, f.frames.WriteWindowUpdate(0, 1<<24))
	return f
}

// sayFields sends lines of the form "name: value".
func (f *framePeer) sayFields(stream uint32, lines string, last bool) {
	f.block.Reset()
	for line := range strings.Lines(lines) {
		name, value, _ := strings.Cut(strings.TrimRight(line, "\r\n"), ": ")
		must(f.t, f.encoder.WriteField(hpack.HeaderField{Name: strings.ToLower(name), Value: value}))
	}
	must(f.t, f.frames.WriteHeaders(http2.HeadersFrameParam{StreamID: stream, BlockFragment: f.block.Bytes(), EndHeaders: true, EndStream: last}))
}

func (f *framePeer) next(stream uint32) heard {
	f.t.Helper()
	for len(f.heard[stream]) == 0 {
		frame, err := f.frames.ReadFrame()
		must(f.t, err)
		id := frame.Header().StreamID
		switch frame := frame.(type) {
		case *http2.SettingsFrame:
			if !frame.IsAck() {
				must(f.t, frame.ForeachSetting(func(s http2.Setting) error { f.settings[s.ID] = s.Val; return nil }))
				must(f.t, f.frames.WriteSettingsAck())
			}
		case *http2.MetaHeadersFrame:
			f.heard[id] = append(f.heard[id], heard{"fields", fieldsText(frame.Fields)})
		case *http2.DataFrame:
			if len(frame.Data()) > 0 {
				f.heard[id] = append(f.heard[id], heard{"data", string(frame.Data())})
			}
		case *http2.PingFrame:
			if frame.IsAck() {
				f.heard[id] = append(f.heard[id], heard{kind: "pong"})
			}
		case *http2.RSTStreamFrame:
			f.heard[id] = append(f.heard[id], heard{kind: "reset"})
		}
		if frame, ok := frame.(interface{ StreamEnded() bool }); ok && frame.StreamEnded() {
			f.heard[id] = append(f.heard[id], heard{kind: "end"})
		}
	}
	first := f.heard[stream][0]
	f.heard[stream] = f.heard[stream][1:]
	return first
}

// fieldsText leaves out the order of names, how cookies are split, and a length of 0.
func fieldsText(fields []hpack.HeaderField) string {
	values := map[string][]string{}
	for _, f := range fields {
		switch {
		case f.Name == "cookie":
			values[f.Name] = append(values[f.Name], strings.Split(f.Value, "; ")...)
		case f.Name != "content-length" || f.Value != "0":
			values[f.Name] = append(values[f.Name], f.Value)
		}
	}
	return fmt.Sprintf("%q", values)
}

// streamEnd is one end of a stream.
type streamEnd struct {
	*framePeer
	id uint32
}

// frameConversation is a conversation on one HTTP/2 connection.
type frameConversation struct {
	*conversation
	client, server *framePeer
	streams        uint32
}

// play opens several streams, and then answers them in any order.
func (c *frameConversation) play(proxied bool) []string {
	conn := c.stage.client(proxied)
	defer conn.Close()
	conn.say(http2.ClientPreface)
	c.client = newFramePeer(conn)
	var answers []func()
	for range 1 + c.IntN(4) {
		answers = append(answers, c.request())
	}
	for _, i := range c.Perm(len(answers)) {
		answers[i]()
	}
	c.request()() // whatever happened to those, the connection goes on
	return c.seen
}

func (c *frameConversation) see(end streamEnd) heard {
	c.t.Helper()
	h := end.next(end.id)
	c.seen = append(c.seen, h.kind+" "+h.text)
	return h
}

func (c *frameConversation) seeEnd(end streamEnd) {
	c.t.Helper()
	for h := c.see(end); h.kind != "end" && h.kind != "reset"; {
		h = c.see(end)
	}
}

func (c *frameConversation) sayHead(from streamEnd, head string, b body) {
	if b.framing == "length" || b.trailer != "" {
		head += strings.TrimPrefix(b.head(), "Transfer-Encoding: chunked\r\n")
	}
	from.sayFields(from.id, head, b.framing == "none")
}

// pass sends parts, each once the one before has arrived.
func (c *frameConversation) pass(parts []string, from, to streamEnd, endsStream bool) {
	c.t.Helper()
	for i, part := range parts {
		for piece := range slices.Chunk([]byte(part), 16<<10) {
			must(c.t, from.frames.WriteData(from.id, false, piece))
		}
		if endsStream && i == len(parts)-1 {
			must(c.t, from.frames.WriteData(from.id, true, nil))
		}
		got := ""
		for len(got) < len(part) {
			h := to.next(to.id)
			equal(c.t, h, heard{"data", h.text})
			got += h.text
		}
		equal(c.t, got, part)
	}
}

func (c *frameConversation) finish(b body, from, to streamEnd) {
	c.t.Helper()
	switch c.pass(b.parts, from, to, b.framing == "length"); {
	case b.trailer != "":
		from.sayFields(from.id, b.trailer, true)
	case b.framing == "chunked":
		must(c.t, from.frames.WriteData(from.id, true, nil))
	}
	c.seeEnd(to)
}

func (c *frameConversation) reset(from, to streamEnd, code http2.ErrCode) {
	c.t.Helper()
	must(c.t, from.frames.WriteRSTStream(from.id, code))
	c.seeEnd(to)
}

// request opens a stream, and returns what plays the rest of it.
func (c *frameConversation) request() (answer func()) {
	twist := c.oneOf("", "", "", "early reply", "hints", "client cuts", "client gives up", "client leaves", "server refuses", "server cuts")
	client := streamEnd{c.client, 2*c.streams + 1}
	c.streams++
	head := fmt.Sprintf(":method: %s\r\n:scheme: https\r\n:authority: %s\r\n:path: %s\r\n", c.oneOf("POST", "POST", "POST", "GET", "DELETE"), c.addr, c.path()) + c.requestFields()
	framings := []string{"length", "chunked", "none"}
	if twist == "client cuts" || twist == "early reply" {
		framings = framings[:2]
	}
	request := c.body(oddRequest, framings...)
	c.sayHead(client, head, request)
	if c.server == nil {
		c.server = c.frameServer()
	}
	server := streamEnd{c.server, client.id}
	c.see(server)

	switch twist {
	case "client cuts":
		c.pass(request.parts[:len(request.parts)/2], client, server, false)
		return func() { c.reset(client, server, http2.ErrCodeCancel) }
	case "early reply":
		return func() { c.reply(twist, client, server, request) }
	}
	c.finish(request, client, server)
	return func() { c.reply(twist, client, server, request) }
}

func (c *frameConversation) reply(twist string, client, server streamEnd, request body) {
	switch twist {
	case "client gives up":
		c.reset(client, server, http2.ErrCodeCancel)
		return
	case "server refuses":
		c.reset(server, client, http2.ErrCodeRefusedStream)
		return
	case "hints":
		server.sayFields(server.id, ":status: 103\r\nLink: </a>", false)
		c.see(client)
	}
	kind, text := c.replyText()
	status, framings := c.oneOf("200", "200", "202", "401", "503"), []string{"length", "chunked"}
	switch {
	case twist == "early reply":
		status = "200"
	case twist == "" && c.IntN(3) == 0:
		status, framings = c.oneOf("202", "204"), []string{"none"}
	}
	reply := c.body(text, framings...)
	c.sayHead(server, ":status: "+status+"\r\n"+kind+c.replyFields(), reply)
	c.see(client)
	switch half := reply.parts[:len(reply.parts)/2]; twist {
	case "server cuts":
		c.pass(half, server, client, false)
		c.reset(server, client, http2.ErrCodeInternal)
	case "client leaves":
		c.pass(half, server, client, false)
		c.reset(client, server, http2.ErrCodeCancel)
	case "early reply":
		c.finish(request, client, server)
		fallthrough
	default:
		c.finish(reply, server, client)
	}
}
