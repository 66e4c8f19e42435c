package capture

import (
	"cmp"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/tidwall/gjson"

	"github.com/crosstalk/crosstalk/proxy/traffic"
)

// A timeline puts the events of one HAR file in order.
type timeline struct {
	name     string
	recorder *traffic.Recorder
	start    time.Time
	// tick is the precision of the file's clock.
	tick time.Duration
	// endpoints holds the session of each 2024-11-05 endpoint, by its path and query.
	endpoints map[string]string
	all       []*event
	gaps      []*traffic.Gap
}

func (t *timeline) gap(g *traffic.Gap) {
	t.gaps = append(t.gaps, &traffic.Gap{Cause: "the HAR file " + t.name + " " + g.Cause, Fix: g.Fix})
}

// build adds the exchanges, which are in the order of their starts.
func (t *timeline) build(entries []*entry) {
	t.tick = time.Millisecond
	for _, e := range entries {
		t.tick = min(t.tick, e.tick)
	}
	for i, e := range entries {
		last := e.started
		for _, ev := range t.exchange(e) {
			// Durations are finer than start times. Left so, a reply could seem to come
			// after the request that the client sent on reading it.
			if ev.Time.After(last) {
				last = ev.Time
			}
			ev.Exchange, ev.Time = uint64(i+1), last.Truncate(t.tick).UTC()
			t.all = append(t.all, ev)
		}
	}
	t.missStreams()
}

// missStreams notices sessions that needed a GET stream and have none in the file.
func (t *timeline) missStreams() {
	streams := map[string]bool{}
	for _, e := range t.all {
		if e.Method == http.MethodGet || e.Kind == traffic.KindMessage {
			streams[e.Session] = true
		}
	}
	for _, e := range t.all {
		if e.Method != http.MethodPost || e.Session == "" || streams[e.Session] {
			continue
		}
		if e.Transport == traffic.SSE || gjson.GetBytes(e.Body, "method").Str == "resources/subscribe" {
			streams[e.Session] = true
			t.gap(absentStream)
		}
	}
}

func (t *timeline) exchange(e *entry) []*event {
	request := t.recorder.Describe(traffic.KindRequest, e.method, e.url, e.request.header, e.request.body)
	request.Time = e.started
	if session := t.endpoints[e.url.RequestURI()]; session != "" && e.method == http.MethodPost {
		request.Session, request.Transport = session, traffic.SSE
	}
	if e.response.lost != nil {
		t.gap(e.response.lost)
	}
	end := &event{Kind: traffic.KindClose, Time: e.ended, Cause: traffic.Broken}
	switch {
	case e.refused:
		end.Cause = traffic.Unreachable
		return []*event{request, end}
	case e.status < http.StatusOK:
		t.gap(noAnswer)
		return []*event{request, end}
	case e.response.lost != nil && e.status == http.StatusOK && !e.stream():
		// Without its body, a 200 may as well have been a refusal.
		return []*event{request, end}
	}
	response := t.recorder.DescribeResponse(e.status, e.response.header, e.response.body)
	if !e.stream() {
		if e.status == http.StatusOK && e.method == http.MethodPost {
			t.wantJSON(request)
			t.wantJSON(response)
		}
		response.Time, response.Done = e.ended, true
		return []*event{request, response}
	}
	response.Time = e.answered
	if len(e.messages) > 0 && !e.messages[0].time.IsZero() && e.messages[0].time.Before(e.answered) {
		response.Time = e.messages[0].time
	}
	events := []*event{request, response}
	for _, m := range e.messages {
		if ev := t.message(e, m, response.Time); ev != nil {
			events = append(events, ev)
		}
	}
	// Who ended a stream is not recorded, and a listening one may still have been open.
	if end.Cause = traffic.ClientLeft; e.method == http.MethodPost && e.response.lost == nil {
		end.Cause = traffic.ServerEnded
	}
	return append(events, end)
}

func (t *timeline) message(e *entry, m message, opened time.Time) *event {
	ev := &event{Kind: traffic.KindMessage, Time: m.time, EventID: t.recorder.Redact(m.ID)}
	if m.Type == "endpoint" {
		if u, err := e.url.Parse(strings.TrimSpace(string(m.Data))); err == nil {
			// The protocol sends it first, and no POST can come before it.
			ev.Time, ev.Session = opened, t.recorder.Endpoint(u)
			t.endpoints[u.RequestURI()] = ev.Session
			return ev
		}
	}
	if m.time.IsZero() {
		// At the end of its stream, a message follows everything that can have caused it.
		ev.Time, ev.Unordered = e.ended, true
	}
	var err error
	if ev.Body, ev.Found, err = t.recorder.Body(m.Data); err != nil || m.TooLarge {
		t.gap(largeMessage)
		return nil
	}
	if m.Type == "" || m.Type == "message" {
		t.wantJSON(ev)
	}
	return ev
}

func (t *timeline) wantJSON(e *event) {
	if len(e.Body) > 0 && e.Body[0] != '{' && e.Body[0] != '[' {
		t.gap(notJSON)
	}
}

// events returns the whole recording.
func (t *timeline) events(run *traffic.Run) []*event {
	// At equal times the exchange that started first comes first, as it does for a
	// client that waits for each answer.
	slices.SortStableFunc(t.all, func(a, b *event) int {
		return cmp.Or(a.Time.Compare(b.Time), cmp.Compare(a.Exchange, b.Exchange))
	})
	start := t.start.Truncate(t.tick).UTC()
	events := []*event{{Kind: traffic.KindStart, Time: start, Run: run}}
	for _, g := range t.gaps {
		events = append(events, &event{Kind: traffic.KindGap, Time: start, Gap: g})
	}
	events = append(events, t.all...)
	return append(events, &event{Kind: traffic.KindEnd, Time: events[len(events)-1].Time})
}
