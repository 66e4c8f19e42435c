package capture

import (
	"cmp"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/crosstalk/crosstalk/proxy/traffic"
)

// A harReader turns HAR files into the events that the proxy would have recorded.
// One recorder identifies and redacts for all of them.
type harReader struct {
	opts     ReadOptions
	recorder *traffic.Recorder
	run      traffic.Run
	gaps     []*traffic.Gap // the recorder's own
}

// Observe takes the few events that the recorder makes by itself.
func (h *harReader) Observe(e *event) {
	switch e.Kind {
	case traffic.KindStart:
		h.run = *e.Run
	case traffic.KindGap:
		h.gaps = append(h.gaps, e.Gap)
	}
}

func (h *harReader) prepare() (err error) {
	if h.recorder != nil {
		return nil
	}
	if h.recorder, err = traffic.NewRecorder(h.opts.Identity, h); err != nil || h.opts.Prepare == nil {
		return err
	}
	return h.opts.Prepare(h.recorder)
}

func (h *harReader) close() {
	if h.recorder != nil {
		h.recorder.Close()
	}
}

func (h *harReader) read(o *opened, kind contents) ([]*event, error) {
	entries, err := loadHAR(o, kind)
	if err != nil {
		return nil, err
	}
	if err := h.prepare(); err != nil {
		return nil, err
	}
	entries, servers := mcpServers(entries)
	slices.SortStableFunc(entries, func(a, b *entry) int { return a.started.Compare(b.started) })
	t := &timeline{name: o.Name, recorder: h.recorder, endpoints: map[string]string{}}
	if len(entries) == 0 {
		t.gap(noMCP)
	} else {
		t.start = entries[0].started
		t.build(h.judgeable(entries, t))
	}
	// The recorder owns up to forgotten credentials when it next records anything.
	h.recorder.Record(&event{Kind: traffic.KindOther})
	h.recorder.Flush()
	t.gaps, h.gaps = append(t.gaps, h.gaps...), nil
	run := h.run
	run.Target = cmp.Or(run.Target, h.recorder.Redact(strings.Join(servers, ", ")))
	return t.events(&run), nil
}

// judgeable leaves out the entries whose caller or request is not known. Taken
// for what they seem to be, they would show leaks that did not happen.
func (h *harReader) judgeable(entries []*entry, t *timeline) []*entry {
	var kept []*entry
	credentials, blanks := false, false
	for _, e := range entries {
		if h.sanitized(e.request.header) || h.sanitized(e.response.header) {
			blanks = true
			t.gap(blankedHeaders)
			continue
		}
		// This also has every token redacted from the first entry on.
		if h.recorder.Identify(e.request.header) != nil || h.recorder.HasArgument(e.request.body) || e.url.Query().Has("access_token") {
			credentials = true
		}
		if e.request.lost != nil {
			t.gap(e.request.lost)
			continue
		}
		kept = append(kept, e)
	}
	if !credentials {
		if !blanks {
			t.gap(noCredentials)
		}
		return nil
	}
	return kept
}

// sanitized reports whether a header that tells callers apart was blanked out.
// It removes other such headers, so that the filler is not taken for a secret.
func (h *harReader) sanitized(header http.Header) bool {
	for name, values := range header {
		if !slices.ContainsFunc(values, blanked) {
			continue
		}
		identifies := func(other string) bool { return strings.EqualFold(name, other) }
		if name == "Authorization" || name == "Mcp-Session-Id" || slices.ContainsFunc(h.opts.Identity.Headers, identifies) {
			return true
		}
		delete(header, name)
	}
	return false
}

// mcpServers keeps the entries of the origins that speak MCP, and returns a URL
// for each. A browser's HAR also has other streams, and other JSON-RPC.
func mcpServers(entries []*entry) ([]*entry, []string) {
	var servers []string
	origins := map[string]bool{}
	for _, e := range entries {
		if origin := originOf(e.url); !origins[origin] && e.namesMCP() {
			origins[origin] = true
			servers = append(servers, origin+e.url.EscapedPath())
		}
	}
	return slices.DeleteFunc(entries, func(e *entry) bool { return !origins[originOf(e.url)] }), servers
}

func originOf(u *url.URL) string { return u.Scheme + "://" + strings.ToLower(u.Host) }

func (e *entry) namesMCP() bool {
	for name := range e.request.header {
		if strings.HasPrefix(name, "Mcp-") {
			return true
		}
	}
	if len(e.messages) > 0 && e.messages[0].Type == "endpoint" || e.response.header.Get("Mcp-Session-Id") != "" {
		return true
	}
	call := gjson.ParseBytes(e.request.body)
	if call.IsArray() {
		call = call.Get("0")
	}
	switch group, _, _ := strings.Cut(call.Get("method").Str, "/"); group {
	case "initialize", "server", "tools", "resources", "prompts", "completion", "logging", "subscriptions", "notifications", "tasks":
		return true
	}
	return false
}
