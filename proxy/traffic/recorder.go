package traffic

import (
	"crypto/x509"
	"errors"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/rs/zerolog"
	"golang.org/x/net/http/httpguts"
)

// Options configures a Recorder. The zero value works.
type Options struct {
	// Run goes into the KindStart event.
	Run     Run
	Issuers []Issuer
	// RootCAs verifies the issuers' JWKS addresses; nil means the system's roots.
	RootCAs *x509.CertPool
	// GroupClaim names a claim to keep in Credential.Claims. Dots lead into objects.
	GroupClaim string
	// Headers names the headers besides Authorization that say who is calling:
	// API keys, Cookie, or trusted headers such as X-Forwarded-User.
	Headers []string
	// Arguments names the tool arguments that carry a caller's credential. One
	// that is present wins over the request's headers.
	Arguments []string
	// Capture is an observer that does not wait for the others: it sees each event
	// at once, on a goroutine of its own, however far behind they are.
	Capture Observer
	Log     zerolog.Logger
	// Now is the clock for events; nil is time.Now.
	Now func() time.Time
}

// Recorder turns traffic into events without secrets, and hands them to its
// observers in one order. It is safe for concurrent use, except that an observer
// must not call Record, Flush or Close, which may wait for that observer.
type Recorder struct {
	now        func() time.Time
	headers    []string // in canonical form
	groupClaim string
	arguments  *byArgument // nil if no credential travels as one

	issuers   *issuers
	known     *known
	queue     *queue
	waiting   waiting
	holders   holders
	exchanges atomic.Uint64
}

// NewRecorder starts a run and records its KindStart. It contacts no JWKS
// address until a token of that issuer turns up.
func NewRecorder(opts Options, observers ...Observer) (*Recorder, error) {
	r := &Recorder{now: opts.Now, groupClaim: opts.GroupClaim, known: newKnown(), arguments: newByArgument(opts.Arguments)}
	if r.now == nil {
		r.now = time.Now
	}
	for _, name := range opts.Headers {
		if !httpguts.ValidHeaderFieldName(name) {
			// The text is not repeated: it may well be a whole header, with its key.
			return nil, errors.New("an identity header has an invalid name\nhint: give the name alone, as in X-Api-Key")
		}
		if name = http.CanonicalHeaderKey(name); name != authorization && !slices.Contains(r.headers, name) {
			r.headers = append(r.headers, name)
		}
	}
	var err error
	if r.issuers, err = newIssuers(opts); err != nil {
		return nil, err
	}
	lanes := [][]Observer{observers}
	if opts.Capture != nil {
		lanes = append(lanes, []Observer{opts.Capture})
	}
	r.queue = newQueue(lanes, r.now, opts.Log)
	r.waiting.queue = r.queue
	run := opts.Run
	run.Target, run.Command = r.redactAddresses(run.Target), r.redactAddresses(run.Command)
	r.Record(&Event{Kind: KindStart, Run: &run})
	return r, nil
}

// Record adds an event to the run and takes it over. It sets Seq, and Time if it
// is zero, and redacts the text of a note or a gap. It blocks while the observers
// are too far behind. After Close it does nothing.
func (r *Recorder) Record(e *Event) {
	if e.Note != nil {
		note, d := *e.Note, redaction{Recorder: r}
		for _, text := range []*string{&note.Value, &note.URI, &note.Step, &note.Cause, &note.Fix} {
			*text = strings.ToValidUTF8(d.string(*text), "\ufffd") // as a capture would hold it
		}
		e.Note, e.Found = &note, append(e.Found, d.found...)
	}
	if e.Gap != nil {
		e.Gap = &Gap{Cause: r.Redact(e.Gap.Cause), Fix: r.Redact(e.Gap.Fix), Classes: e.Gap.Classes}
	}
	r.learnHolders(e)
	r.reportForgotten()
	r.waiting.add(e)
}

func (r *Recorder) reportForgotten() {
	if r.known.forgot.Load() && r.known.forgot.Swap(false) {
		r.queue.add(&Event{Kind: KindGap, Gap: &Gap{
			Cause:   "more credentials were seen than can be remembered, so the oldest are no longer recognised",
			Fix:     "split the run into shorter ones",
			Classes: []string{"credential", "delegation"},
		}}, false)
	}
}

// Flush returns once the observers have seen everything recorded before it.
func (r *Recorder) Flush() {
	r.waiting.release(true)
	r.queue.flush()
}

// Close records KindEnd and waits for the observers to see it. It does not close
// them. Calling it again does no harm.
func (r *Recorder) Close() error {
	r.reportForgotten()
	r.Flush() // so that the gap for a panicking observer comes before the end
	r.queue.add(&Event{Kind: KindEnd}, true)
	r.queue.wait()
	r.issuers.close()
	return nil
}

// Count returns how many events of a kind have been recorded so far.
func (r *Recorder) Count(kind Kind) uint64 {
	r.queue.mu.Lock()
	defer r.queue.mu.Unlock()
	return r.queue.counts[kind]
}

// NextExchange returns a number for Event.Exchange that no other exchange of the run has.
func (r *Recorder) NextExchange() uint64 { return r.exchanges.Add(1) }
