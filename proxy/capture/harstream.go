package capture

import (
	"bytes"
	"math"
	"time"

	"github.com/tidwall/gjson"

	"github.com/crosstalk/crosstalk/internal/sse"
)

// A message is one event of a stream. Its time is zero unless a browser noted it.
type message struct {
	sse.Event
	time time.Time
}

// setMessages takes a stream's events from the browser's list, or else from its body.
func (e *entry) setMessages(raw gjson.Result) {
	var parser sse.Parser
	withData := 0
	add := func(event sse.Event) {
		event.Data = bytes.Clone(event.Data)
		e.messages = append(e.messages, message{Event: event})
		withData += min(1, len(event.Data))
	}
	parser.Feed(e.response.body, add)
	cut := parser.Pending()
	// Some clients take a last event that lacks its blank line.
	parser.Feed([]byte("\n\n"), func(event sse.Event) {
		if valid(event.Data) {
			add(event)
			cut = false
		}
	})
	e.response.body = nil

	const smallestEvent = len(`data:{"method":"ping"}`)
	noted, size := raw.Get("_eventSourceMessages").Array(), raw.Get("response.content.size").Int()
	switch {
	case len(noted) > 0 && len(noted) >= withData:
		// For a stream read with fetch, Chrome stamps an event with the time of the one before.
		e.messages, e.response.lost = notedMessages(noted, raw.Get("_resourceType").Str == "eventsource"), nil
	case cut:
		e.response.lost = cutBody
	case e.response.lost == noBody && size > 0 && size < int64(smallestEvent):
		e.response.lost = nil // no more than a comment to open the stream
	case e.response.lost == noBody:
		e.response.lost = noStream
	}
}

func notedMessages(noted []gjson.Result, timed bool) []message {
	messages := make([]message, len(noted))
	lastID := ""
	for i, raw := range noted {
		m := message{Event: sse.Event{Type: readString(raw.Get("eventName")), Data: []byte(readString(raw.Get("data")))}}
		// A browser repeats the last id on the events that have none.
		if id := readString(raw.Get("eventId")); id != lastID {
			m.ID, lastID = id, id
		}
		if seconds := raw.Get("time").Float(); timed && seconds > 1e9 && seconds < 1e10 {
			m.time = time.UnixMicro(int64(math.Round(seconds * 1e6)))
		}
		messages[i] = m
	}
	return messages
}
