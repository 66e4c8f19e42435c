package track

import (
	"slices"
	"strings"
	"weak"

	"github.com/crosstalk/crosstalk/internal/outcome"
	"github.com/crosstalk/crosstalk/proxy/traffic"
)

// An operation keeps its last few controls. A watched call is one only if it is small.
const (
	maxOperations = 1 << 12
	maxControls   = 8
	maxControl    = 8 << 10
)

// Operation is what a tool, a prompt or a kind of resource has been seen to do.
type Operation struct {
	// ReadOnly says that the server lists it with readOnlyHint.
	ReadOnly bool
	// Reads says that it has answered with something that its caller stored earlier.
	Reads bool
	// Mints says how far the one id that it answers with is new each time.
	Mints Minting
	// Controls holds the last calls that worked for a user on nothing of another's.
	Controls []*Call
	// keeps says that something sent to it has come back to its sender in a later call.
	keeps bool
	// acknowledgments counts its short replies to calls that sent something new.
	acknowledgments int
	// worked holds each user's last call that was accepted.
	worked map[*User]uint64
}

// Worked reports whether the operation has worked for anyone.
func (op *Operation) Worked() bool { return len(op.worked) > 0 }

// Minting is what is known of the ids that an operation answers with.
type Minting uint8

// The same call may give each user another id, or the same user another each time.
const (
	MintsByUser Minting = 1 + iota
	MintsByCall
)

func (a *State) operation(place string) *Operation {
	place = Bounded(place)
	op := a.operations[place]
	if op != nil {
		return op
	}
	if op = (&Operation{worked: map[*User]uint64{}}); len(a.operations) < maxOperations {
		a.operations[strings.Clone(place)] = op
	} else {
		a.gap("the run held more tools and prompts than can be kept", "split it into shorter runs")
	}
	return op
}

// learnOperation takes in what an accepted call shows of its operation, or of those that it lists.
func (a *State) learnOperation(c *Call) {
	if c.Method == "tools/list" {
		for _, tool := range Member(c.Reply.Result, "tools").Array() {
			a.operation("tool:" + tool.Get("name").Str).ReadOnly = tool.Get("annotations.readOnlyHint").Bool()
		}
	}
	if !c.User.Known() || a.Flaw(c) != "" || c.Noted(traffic.NoteAttempt) || c.Noted(traffic.NoteTry) {
		return
	}
	op := c.Origin.Op
	op.worked[c.User], op.Reads = c.Event.Seq, op.Reads || c.Reply.Remembers
	if c.Fetches() && len(c.Borrowed)+len(c.Reply.Hits) == 0 && (c.Note != nil || len(c.Event.Body)+len(c.Reply.Event.Body) < maxControl) {
		op.Controls = append(slices.Delete(op.Controls, 0, len(op.Controls)/maxControls), c)
	}
}

// Shape returns what a call's reply says, less its ids, numbers and names.
func (c *Call) Shape() outcome.Shape {
	var names []string
	if c.User != nil {
		names = c.User.names
	}
	return outcome.ShapeOf(c.Reply.Raw, c.content(), names...)
}

// LikeControl compares a call's reply with those of its operation's controls
// that fit. Many tools say no in an ordinary result, so only a likeness shows
// that the call worked. Compared is false if the controls leave that open.
func (c *Call) LikeControl(fits func(*Call) bool) (like, compared bool) {
	return ReplyShapeOf(c).LikeControl(fits)
}

// ReplyShape is what it takes to compare a call with controls that are yet to come.
type ReplyShape struct {
	shape outcome.Shape
	op    *Operation
	call  weak.Pointer[Call]
}

// ReplyShapeOf returns that of a call which has a reply.
func ReplyShapeOf(c *Call) ReplyShape { return ReplyShape{c.Shape(), c.Origin.Op, weak.Make(c)} }

// LikeControl is [Call.LikeControl].
func (r ReplyShape) LikeControl(fits func(*Call) bool) (like, compared bool) {
	near := false
	for _, control := range r.op.Controls {
		if control != r.call.Value() && fits(control) {
			other := control.Shape()
			like, near, compared = like || r.shape.Like(other), near || r.shape.Near(other), true
		}
	}
	return like, like || compared && !near
}
