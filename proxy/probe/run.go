package probe

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/crosstalk/crosstalk/proxy/internal/client"
	"github.com/crosstalk/crosstalk/proxy/traffic"
)

// Run drives the server. Whatever the server does ends up in the recorded
// events. An error means that the options are wrong, a token could not be had,
// the server could not be reached at all, or ctx ended.
func Run(ctx context.Context, o Options) error {
	chosen, err := o.choose()
	if err != nil {
		return err
	}
	if len(o.Identities) < 2 {
		return fmt.Errorf("probes need two identities, and there are %d\nhint: name two users under identities", len(o.Identities))
	}
	d, err := newDriver(ctx, o)
	if err != nil {
		return err
	}
	defer func() {
		d.Tidy()
		for _, restore := range d.restore {
			d.Later(restore)
		}
		d.Close()
	}()
	d.a, d.b = d.Users[0], d.Users[1]
	d.Caller(d.a)
	d.Caller(d.b)
	if err := d.meet(d.a).Unreachable(); err != nil && d.Err() == nil {
		return err
	}
	for _, class := range chosen {
		if d.Err() == nil {
			d.drive(class)
		}
	}
	return d.Err()
}

// The client's types, under the short names that the scripts use.
type (
	object   = client.Object
	request  = client.Request
	reply    = client.Reply
	user     = client.User
	conn     = client.Conn
	exchange = client.Exchange
	message  = client.Message
)

// driver is the state of one run. Scripts run one at a time, on the caller's goroutine.
type driver struct {
	*client.Client
	// o is what was asked for. Timeout and Quiet have their defaults only in the client.
	o    Options
	a, b *user
	// refusal says why the first handshake failed, if it did.
	refusal    reply
	unreadable map[*Record]bool
	insertOnly map[*Record]bool
	// before holds A's and B's first reads of each record that has no id, and
	// restore puts back what those held.
	before  map[*Record][]reply
	restore []func()
	// idKeys holds where the result of a create last had its id, if the config does not say.
	idKeys map[*Record]string
	// newest holds the id of each user's last record.
	newest map[*user]string
	// found holds each user's record of the kinds that exist already.
	found map[*Record]map[*user]*item
	// lateness is how long after its reply the server last called an upstream.
	lateness time.Duration
	script
}

func newDriver(ctx context.Context, o Options) (*driver, error) {
	c, err := o.NewClient(ctx)
	if err != nil {
		return nil, err
	}
	o.Records = slices.Clone(o.Records)
	for i := range o.Records {
		if kind := &o.Records[i]; kind.existing() {
			kind.Delete = nil
		} else if !kind.single() {
			kind.dropUnaimed()
		}
	}
	// Calls outside a record get one of the first kind, and may change it.
	slices.SortStableFunc(o.Records, func(a, b Record) int { return min(1, len(a.ID)) - min(1, len(b.ID)) })
	return &driver{
		idKeys: map[*Record]string{},
		Client: c, o: o, unreadable: map[*Record]bool{}, insertOnly: map[*Record]bool{},
		before: map[*Record][]reply{}, newest: map[*user]string{}, found: map[*Record]map[*user]*item{},
	}, nil
}

func (d *driver) pair() []*user { return []*user{d.a, d.b} }

// bothWays runs a script with A as the owner, then with B, and stops at a failure.
func (d *driver) bothWays(script func(owner, other *user) bool) {
	if script(d.a, d.b) {
		script(d.b, d.a)
	}
}

// meet makes first contact, and reads the schemas of the tools.
func (d *driver) meet(u *user) reply {
	c, r := d.Connect(u, nil)
	if c == nil {
		d.refusal = r
	} else {
		d.LearnTools(u)
	}
	return r
}

// drive runs the script of one class between its notes.
func (d *driver) drive(c class) {
	d.script, d.Class = script{}, c.name
	if needs := c.needs(d.o); needs != "" {
		d.Record(nil, traffic.Note{Kind: traffic.NoteSkip, Cause: "the probe needs " + needs, Fix: "give the config " + needs})
		return
	}
	d.Record(nil, traffic.Note{Kind: traffic.NoteBegin})
	switch {
	case d.Dialect.Revision == "":
		d.failed(d.a, "", d.refusal)
	case sameUser(d.Caller(d.a), d.Caller(d.b)):
		d.stuck("", "", d.a.Name+" and "+d.b.Name+" are the same identity", "give each the token of a different user; crosstalk doctor shows who each is")
	default:
		c.drive(d)
		d.Tidy()
		if c.bothEras {
			d.secondEra = true
			d.InSessions(d.a, func() { c.drive(d) })
		}
	}
	if d.Err() != nil {
		d.Record(nil, traffic.Note{Kind: traffic.NoteStuck, Step: "the probe runs to its end", Cause: client.ErrStopped.Error(), Fix: "run it again"})
		return
	}
	d.reportSkips()
	d.Record(nil, traffic.Note{Kind: traffic.NoteFinish})
}

func sameUser(a, b *traffic.Credential) bool {
	return a != nil && b != nil && (a.Fingerprint == b.Fingerprint || a.Identity.Known() && a.Identity == b.Identity)
}

// together connects A and B, for a script in which they must overlap.
func (d *driver) together() bool {
	for _, u := range d.pair() {
		if c, r := d.Connect(u, nil); c == nil {
			return d.failed(u, u.Name+" connects", r)
		}
	}
	return d.a.Conn != nil && d.b.Conn != nil
}
