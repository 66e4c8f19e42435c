// Package script describes the calls behind a finding so that they can be sent
// again: by a report as curl lines, and by crosstalk repro. A script holds no
// credential, and none of the markers and ids of the run that it was taken from.
package script

import "strings"

// InOneCall returns the classes and rules whose findings show in what one
// operation does with another user's thing. Such a finding has a trial.
func InOneCall() []string { return []string{"data", "listing", "write", "handle", "cache/shared"} }

// Script is some calls, in the order in which they are sent.
type Script struct {
	// Revision is the protocol revision that was spoken.
	Revision string
	// Direct says that each request stands alone: it brings its own reply, and its connection does not matter.
	Direct bool
	// Driver is the class of the probe that made the recorded attempt, if one did.
	Driver string
	// Owner is the user whose thing crossed, if anyone's did.
	Owner *User
	Steps []*Step
	// Sessions lists the users whose sessions are used, in the order in which those were opened.
	Sessions []*User
	// Secret is what the last replies hold if the fault is still there; nil if there is no such text.
	Secret Text
	// Lost says that the fault shows the other way round: the owner no longer finds Secret.
	Lost bool
	// Compare says that it shows only as a difference between two views, which it takes two trials to be sure of.
	Compare bool
	// MayHarm says that a step could change something that the script does not make.
	MayHarm bool

	// The rest is set only in a trial, which is a script with controls.

	// Rule is the one that the attempt tries to break, and Kind the kind of attempt.
	Rule, Kind string
	// Recipient tries to reach the thing numbered Target.
	Recipient *User
	Target    int
	Marks     []Mark
	// Crossed is what crossed in the recording, if that may still be there to cross.
	Crossed string
	// CrossedParts holds the hashes of the values in it, if it was redacted.
	CrossedParts []string
}

// User is someone who made a call.
type User struct {
	Name, Issuer, Subject string
	// Variable held her credential, if one is known. It goes in Header, or else is a bearer token or an Argument.
	Variable, Header string
	Argument         bool
	// Flaw is set for a credential that is bad on purpose, as in "expired".
	Flaw string
}

// Role is what a step is for.
type Role int

// The roles.
const (
	Setup   Role = iota // it makes or prepares something
	Control             // a user's call on her own things
	View                // a read of what the attempt may change
	Attempt             // the call that crossed
	Cleanup             // it removes what a setup made
)

// Step is one request.
type Step struct {
	Role Role
	// User sends it; nil is a caller with no credential.
	User *User
	// Session is the user whose session it is sent in, if any.
	Session *User
	// Method is a JSON-RPC method, GET or DELETE; or empty, for an answer to the server.
	Method string
	// Operation is tool:NAME, prompt:NAME or a resource's template.
	Operation string
	// Body is the JSON-RPC message, and Name the tool, prompt, URI or task that it names.
	Body, Name Text
	Headers    []Header
	// Reads says that it changes nothing, and Makes that it leaves something on the server.
	Reads, Makes bool
	// Shows is text that its reply must hold.
	Shows Text
	// Overlaps says that the next step starts before this one ends, and Listens that it opens a stream.
	Overlaps, Listens bool
	// Yields lists the values that later steps take from its reply.
	Yields []*Value
	// Removes is the step whose thing a cleanup removes.
	Removes *Step
}

// Header is a header that a step sends.
type Header struct {
	Name  string
	Value Text
}

// Mark says that some text is part of a user's thing.
type Mark struct {
	Thing int
	Owner *User
	// Operation is the one that made or showed the thing.
	Operation string
	Text      Text
	// Had says that the text comes from the server, and not from a step.
	Had bool
}

// Value is text that differs each time that a script is played.
type Value struct {
	// Was is what it was in the recording.
	Was string
	// Token is set if it is a user's credential.
	Token *User
	// Place is set if it comes from a reply. With neither, it is made up afresh.
	Place *Place
}

// Place is where a value stands in a reply.
type Place struct {
	// Key is that of the field, as package toolmodel reads a reply; empty for a field of the protocol's own.
	Key string
	// Near, if set, is text in the same entry of a list.
	Near Text
	// Before is the JSON just before it, whose Nth occurrence, from 1, is the one.
	Before string
	Nth    int
	// EventID says that it is the id of the reply's first event.
	EventID bool
}

// Part is a piece of a Text: a literal, or the first Length bytes of a value.
type Part struct {
	Literal string
	Value   *Value
	// Length is 0 for the whole value.
	Length int
}

// Text is text with values in it.
type Text []Part

// Literal returns a text with no value in it.
func Literal(text string) Text { return Text{{Literal: text}} }

// Varies reports whether the text holds a value.
func (t Text) Varies() bool {
	for _, part := range t {
		if part.Value != nil {
			return true
		}
	}
	return false
}

// Fill returns the text with its values in place, or false if one is not known.
func (t Text) Fill(valueOf func(*Value) (string, bool)) (string, bool) {
	var out strings.Builder
	for _, part := range t {
		text := part.Literal
		if part.Value != nil {
			var known bool
			if text, known = valueOf(part.Value); !known {
				return "", false
			}
		}
		if part.Length > 0 {
			text = text[:min(len(text), part.Length)]
		}
		out.WriteString(text)
	}
	return out.String(), true
}

// Recorded returns the text as it was in the recording.
func (t Text) Recorded() string {
	was, _ := t.Fill(func(v *Value) (string, bool) { return v.Was, true })
	return was
}

// Upper reports whether a made-up value must be in upper case. It keeps its first
// character and its length as well, and the rest is hexadecimal, which suits most formats.
func (v *Value) Upper() bool { return v.Was == strings.ToUpper(v.Was) }

// Pattern returns a regular expression, for Go and for grep -E, that matches an id like this one.
func Pattern(id string) string {
	more := ""
	for _, mark := range ".:/@+=%~" {
		if strings.ContainsRune(id, mark) {
			more += string(mark)
		}
	}
	return "[A-Za-z0-9_" + more + "-]+"
}
