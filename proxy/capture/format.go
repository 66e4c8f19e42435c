package capture

import (
	"encoding/json"
	"time"

	"github.com/crosstalk/crosstalk/proxy/traffic"
)

const (
	formatFamily = "crosstalk/capture/"
	format       = formatFamily + "1"
	header       = `{"format":"` + format + `"}` + "\n"

	// window is how many credential lines back a fingerprint may refer. It bounds
	// the memory of the writer and of the reader.
	window = 4096
	// maxLine bounds one line, in bytes.
	maxLine = 256 << 20
	// maxDepth bounds the nesting of one line, since validation recurses.
	maxDepth = 20_000
)

// The tables below are the format. They do not follow the JSON tags of package
// traffic, so that no change there can alter what old captures mean. A key may
// be added; none may be renamed, dropped or given another meaning.

type (
	event      = traffic.Event
	credential = traffic.Credential
)

var eventFields = fields[event]{
	unsigned("seq", func(e *event) *uint64 { return &e.Seq }),
	instant("time", func(e *event) *time.Time { return &e.Time }),
	text("kind", func(e *event) *traffic.Kind { return &e.Kind }),
	signed("source", func(e *event) *int { return &e.Source }),
	flag("unordered", func(e *event) *bool { return &e.Unordered }),
	unsigned("exchange", func(e *event) *uint64 { return &e.Exchange }),
	text("transport", func(e *event) *traffic.Transport { return &e.Transport }),
	text("upstream", func(e *event) *string { return &e.Upstream }),
	text("method", func(e *event) *string { return &e.Method }),
	text("path", func(e *event) *string { return &e.Path }),
	signed("status", func(e *event) *int { return &e.Status }),
	unsigned("conn", func(e *event) *uint64 { return &e.Conn }),
	flag("done", func(e *event) *bool { return &e.Done }),
	text("cause", func(e *event) *traffic.Cause { return &e.Cause }),
	reference("caller", func(e *event) **credential { return &e.Caller }),
	reference("issued", func(e *event) **credential { return &e.Issued }),
	references("found", func(e *event) *[]*credential { return &e.Found }),
	text("session", func(e *event) *string { return &e.Session }),
	text("event_id", func(e *event) *string { return &e.EventID }),
	text("trace", func(e *event) *string { return &e.Trace }),
	textMap("headers", func(e *event) *map[string]string { return &e.Headers }),
	object("run", runFields, func(e *event) **traffic.Run { return &e.Run }),
	object("note", noteFields, func(e *event) **traffic.Note { return &e.Note }),
	object("gap", gapFields, func(e *event) **traffic.Gap { return &e.Gap }),
	rawJSON("body", func(e *event) *json.RawMessage { return &e.Body }),
	quotedJSON("body_text", func(e *event) *json.RawMessage { return &e.Body }),
}

var credentialFields = fields[credential]{
	text("fingerprint", func(c *credential) *string { return &c.Fingerprint }),
	text("format", func(c *credential) *traffic.Format { return &c.Format }),
	text("name", func(c *credential) *string { return &c.Name }),
	text("issuer", func(c *credential) *string { return &c.Identity.Issuer }),
	text("subject", func(c *credential) *string { return &c.Identity.Subject }),
	text("problem", func(c *credential) *string { return &c.Problem }),
	texts("aliases", func(c *credential) *[]string { return &c.Aliases }),
	texts("audience", func(c *credential) *[]string { return &c.Audience }),
	texts("scope", func(c *credential) *[]string { return &c.Scope }),
	text("actor", func(c *credential) *string { return &c.Actor }),
	text("client", func(c *credential) *string { return &c.Client }),
	flag("machine", func(c *credential) *bool { return &c.Machine }),
	signed("expires", func(c *credential) *int64 { return &c.Expires }),
	text("signature", func(c *credential) *traffic.Signature { return &c.Signature }),
	textMap("claims", func(c *credential) *map[string]string { return &c.Claims }),
}

var runFields = fields[traffic.Run]{
	text("version", func(r *traffic.Run) *string { return &r.Version }),
	text("command", func(r *traffic.Run) *string { return &r.Command }),
	text("target", func(r *traffic.Run) *string { return &r.Target }),
	text("authorized_by", func(r *traffic.Run) *string { return &r.AuthorizedBy }),
	texts("required", func(r *traffic.Run) *[]string { return &r.Required }),
	rawJSON("policy", func(r *traffic.Run) *json.RawMessage { return &r.Policy }),
	quotedJSON("policy_text", func(r *traffic.Run) *json.RawMessage { return &r.Policy }),
}

var noteFields = fields[traffic.Note]{
	text("kind", func(n *traffic.Note) *traffic.NoteKind { return &n.Kind }),
	text("class", func(n *traffic.Note) *string { return &n.Class }),
	text("rule", func(n *traffic.Note) *string { return &n.Rule }),
	text("step", func(n *traffic.Note) *string { return &n.Step }),
	text("method", func(n *traffic.Note) *string { return &n.Method }),
	text("value", func(n *traffic.Note) *string { return &n.Value }),
	text("uri", func(n *traffic.Note) *string { return &n.URI }),
	text("cause", func(n *traffic.Note) *string { return &n.Cause }),
	text("fix", func(n *traffic.Note) *string { return &n.Fix }),
}

var gapFields = fields[traffic.Gap]{
	text("cause", func(g *traffic.Gap) *string { return &g.Cause }),
	text("fix", func(g *traffic.Gap) *string { return &g.Fix }),
	texts("classes", func(g *traffic.Gap) *[]string { return &g.Classes }),
}
