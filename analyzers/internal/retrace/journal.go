// Package retrace remembers a run's latest calls, and works out which of them are
// behind a finding: the call that crossed, and those that made what it needed.
//
// It judges nothing. Where it has to guess which reply an id came from, names may
// guide it, since a script that is put together wrongly fails its controls.
package retrace

import (
	"cmp"
	"slices"
	"sort"
	"strings"

	"github.com/crosstalk/crosstalk/analyzers/internal/track"
	"github.com/crosstalk/crosstalk/internal/outcome"
	"github.com/crosstalk/crosstalk/internal/toolmodel"
	"github.com/crosstalk/crosstalk/proxy/traffic"
)

// How many bytes of calls are remembered, and of one request or reply. docs/limits.md states these.
const (
	keepWatched = 4 << 20
	keepDriven  = 64 << 20
	maxRequest  = 32 << 10
	maxReply    = 256 << 10
	callSize    = 512
)

// call is one thing that a client sent, and how it was answered.
type call struct {
	// seq is the request's place in the stream, and end that of its outcome; 0 while it is open.
	seq, end uint64
	// user is the caller's name in the report; empty if the credential is nobody's.
	user       string
	credential *traffic.Credential
	// spare says that a probe or a sweep minted the user.
	spare bool

	method, name, operation string
	// request and reply are whole JSON-RPC messages, or empty if they were too large.
	request, reply   string
	session, resumes string
	// hidden holds the secrets that were redacted from the reply.
	hidden []*traffic.Credential
	// events holds the ids of the first events on its stream.
	events          []string
	headers         map[string]string
	direct          bool
	accepted, reads bool

	// driver is the class of the probe that sent it, if one did, and note that probe's remark.
	driver string
	note   *traffic.Note
	// sources says which of a sweep's things its ids stand for.
	sources []*traffic.Note
	size    int
	// tool is what its name suggests, and parsed its reply taken apart. Only a snapshot sets them.
	tool   *toolmodel.Operation
	parsed *toolmodel.Reply
}

func (c *call) swept() bool { return c.driver == traffic.ClassSweep }

func (c *call) noted(kind traffic.NoteKind) bool { return c.note != nil && c.note.Kind == kind }

// declaration is a note on a marker, or on a sweep's thing.
type declaration struct {
	seq uint64
	*traffic.Note
}

// Journal holds the latest calls. The zero value is ready to use.
type Journal struct {
	// Keep, if set, is how many bytes it holds.
	Keep int
	// Logins says how the users' credentials were sent.
	Logins []traffic.Login

	calls        []call
	declarations []declaration
	size         int
	driven       bool
	driver       string
	// readers holds the operations that a sweep takes for reads.
	readers  map[string]bool
	sources  []*traffic.Note
	revision string
	// forgotten is the place in the stream up to which calls have been forgotten.
	forgotten uint64
}

// Note takes a probe's note.
func (j *Journal) Note(e *traffic.Event) {
	switch e.Note.Kind {
	case traffic.NoteBegin:
		j.driven, j.driver = true, e.Note.Class
	case traffic.NoteFinish:
		j.driver = ""
	case traffic.NoteOperation:
		if j.readers == nil {
			j.readers = map[string]bool{}
		}
		if e.Note.Rule == traffic.Reads && len(j.readers) < track.KeepRecent {
			j.readers[e.Note.Operation] = true
		}
	case traffic.NoteSource:
		if len(j.sources) < track.KeepRecent {
			j.sources = append(j.sources, e.Note)
		}
	case traffic.NoteMarker, traffic.NoteThing, traffic.NoteHad:
		if len(j.declarations) < track.KeepThings {
			j.declarations = append(j.declarations, declaration{e.Seq, e.Note})
		}
	}
}

// Asked takes a call that was sent.
func (j *Journal) Asked(c *track.Call) {
	e := c.Event
	entry := call{
		seq: e.Seq, credential: e.Caller, method: c.Origin.Method, operation: c.Origin.Operation, name: c.Origin.Name,
		session: e.Session, resumes: e.EventID, headers: e.Headers, direct: e.Transport == traffic.StreamableHTTP,
		driver: j.driver, note: c.Note, size: callSize, reads: j.reads(c),
	}
	if len(e.Body) <= maxRequest {
		entry.request, entry.name, entry.size = c.Raw, cmp.Or(c.Name, c.URI), entry.size+len(e.Body)
	}
	for name, value := range e.Headers {
		entry.size += len(name) + len(value)
	}
	if c.User.Known() {
		entry.user, entry.spare = c.User.Name, c.User.Spare
	}
	if c.Fetches() {
		entry.sources, j.sources = j.sources, nil
	}
	j.calls = append(j.calls, entry)
	j.grow(entry.size)
}

// reads reports whether a call seems to change nothing.
func (j *Journal) reads(c *track.Call) bool {
	switch {
	case c.Method != "tools/call":
		return true
	case j.driver == traffic.ClassSweep:
		return j.readers[c.Origin.Operation]
	}
	return c.Origin.Op.ReadOnly || c.Origin.SoundsLikeRead
}

// Ended takes a call whose outcome is known at seq.
func (j *Journal) Ended(c *track.Call, seq uint64) {
	if c.Method == "initialize" && c.Outcome == outcome.Accepted && c.Reply != nil {
		j.revision = strings.Clone(track.Member(c.Reply.Result, "protocolVersion").Str)
	}
	for i := j.after(c.Event.Seq) - 1; i >= 0 && j.calls[i].seq == c.Event.Seq; i-- {
		// The calls of a batch share one event.
		if entry := &j.calls[i]; entry.request == c.Raw || entry.request == "" {
			entry.end, entry.accepted = seq, c.Outcome == outcome.Accepted
			if c.Reply != nil && len(c.Reply.Event.Body) <= maxReply {
				size := len(c.Reply.Event.Body)
				for _, secret := range c.Reply.Found {
					size += secret.Size()
				}
				entry.reply, entry.hidden, entry.size = c.Reply.Raw, c.Reply.Found, entry.size+size
				j.grow(size)
			}
			return
		}
	}
}

// Streamed takes the id of an event on the stream of the request at seq.
func (j *Journal) Streamed(seq uint64, id string) {
	const most, longest = 16, 256
	if i := j.after(seq) - 1; i >= 0 && j.calls[i].seq == seq && len(j.calls[i].events) < most && len(id) <= longest {
		entry := &j.calls[i]
		entry.events, entry.size = append(slices.Clip(entry.events), id), entry.size+longest
		j.grow(longest)
	}
}

// grow counts more bytes, and forgets the oldest calls if they are too many.
func (j *Journal) grow(size int) {
	keep := keepWatched
	if j.driven {
		keep = keepDriven
	}
	for j.size += size; j.size > cmp.Or(j.Keep, keep) && len(j.calls) > 0; j.calls = j.calls[1:] {
		j.size -= j.calls[0].size
		j.forgotten, j.calls[0] = max(j.calls[0].seq, j.calls[0].end), call{}
	}
}

// after returns the index of the first call that was sent after seq.
func (j *Journal) after(seq uint64) int {
	return sort.Search(len(j.calls), func(i int) bool { return j.calls[i].seq > seq })
}

// Driven reports whether a probe or a sweep has run.
func (j *Journal) Driven() bool { return j.driven }

// Snapshot returns the calls as they stand, for use while the run goes on. Writers names
// the tools that a finding shows to change things.
func (j *Journal) Snapshot(writers map[string]bool) *Calls {
	return &Calls{writers: writers, Journal: Journal{Logins: j.Logins, calls: slices.Clone(j.calls), declarations: slices.Clip(j.declarations), revision: j.revision, forgotten: j.forgotten}}
}
