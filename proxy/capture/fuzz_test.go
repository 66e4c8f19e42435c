package capture

import (
	"encoding/json"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/tidwall/gjson"

	"github.com/crosstalk/crosstalk/proxy/traffic"
)

// checkAnyInput holds whatever the input: an error has a hint, and otherwise the
// events are fit for an observer, end or own up to a gap, and survive a round trip.
func checkAnyInput(t *testing.T, text string) {
	got, err := tryRead(ReadOptions{}, text)
	if err != nil {
		wantError(t, err, "file1")
		return
	}
	if len(got.of(traffic.KindEnd))+len(got.of(traffic.KindGap)) == 0 {
		t.Fatalf("neither an end nor a gap: %s", show(got))
	}
	enc, dec := newEncoder(), decoder{}
	for i, e := range got {
		if i > 0 && e.Seq <= got[i-1].Seq || !complete(e) || e.Body != nil && !gjson.ValidBytes(e.Body) {
			t.Fatalf("event %d is unfit: %+v", i, e)
		}
		enc.buf = enc.buf[:0]
		enc.event(e)
		var last line
		for text := range strings.Lines(string(enc.buf)) {
			last, _ = dec.line([]byte(text))
		}
		if last.event == nil || !last.event.Time.Equal(e.Time) {
			t.Fatalf("%s was read as %+v", enc.buf, last.event)
		}
		if last.event.Time = e.Time; !reflect.DeepEqual(last.event, e) {
			t.Fatalf("%s was read as %+v, want %+v", enc.buf, last.event, e)
		}
	}
}

func FuzzCapture(f *testing.F) {
	events := run(epoch, time.Second, alice)
	events[0].Run.Policy = json.RawMessage("{\n}")
	events[1].Headers, events[1].Found = map[string]string{"x-user": "\xe9\n"}, []*credential{bob, {Fingerprint: "b0b", Scope: []string{"read"}}}
	events[2].Note, events[2].Gap = &traffic.Note{Kind: traffic.NoteMarker}, &traffic.Gap{Classes: []string{"data"}}
	file := encode(events)
	f.Add(file)
	f.Add(file[:len(file)-9] + file)
	for _, save := range savings {
		f.Add(save(file))
	}
	f.Fuzz(checkAnyInput)
}

func FuzzHAR(f *testing.F) {
	for _, entries := range [][]obj{
		{call("alice"), call("bob").at(5).set("response", obj{"status": 0})},
		{listen("alice", "event: endpoint\ndata: /m?sessionId=1\n\nid: 1\ndata: {}\n\n"), call("alice").set("request.url", "http://127.0.0.1:8000/m?sessionId=1")},
		{call("bob").set("response.content.mimeType", "text/event-stream").set("_resourceType", "eventsource").set("_eventSourceMessages", []obj{{"time": 1772366400.5, "eventId": "1", "data": "{}"}})},
		{call("alice").set("response.headers", pairs("Content-Encoding", "br")).set("response.content", obj{"encoding": "base64", "text": "e30=", "_file": "a"})},
	} {
		f.Add(show(obj{"log": obj{"entries": entries}}))
	}
	f.Fuzz(checkAnyInput)
}
