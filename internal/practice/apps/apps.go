// Package apps holds three multi-user MCP applications on which the sweep is
// scored and shown: a CRM, a wiki and a shop.
//
// Each is correct unless it is started with a fault, which is one forgotten
// check. They share no code with the sweep or the analyzers, and are not to be
// changed to suit them.
package apps

import "slices"

// App is one application.
type App struct {
	Name string
	// Config is its crosstalk.yaml: the users, and what is shared by design. The
	// first two users are strangers to each other, and have data from the start.
	Config string
	Faults []Fault
	// open makes a store with the starting data, and the operations on it.
	open func() service
}

// Fault is one forgotten check.
type Fault struct {
	Name string
	Kind Kind
	// Operation is the tool, prompt or resource template that lacks the check.
	Operation string
	// Story says in one line what goes wrong.
	Story string
}

// Kind is a family of faults.
type Kind string

// The kinds of fault.
const (
	Owner     Kind = "owner"      // a thing is looked up by its reference alone
	TwoIDs    Kind = "two-ids"    // one reference is checked, of two
	Array     Kind = "array"      // some elements are checked, of many
	Parent    Kind = "parent"     // the parent is checked, but not that the child is in it
	Scope     Kind = "scope"      // an argument says whose data is meant, and is believed
	Path      Kind = "path"       // a path climbs out of the caller's folder
	Cache     Kind = "cache"      // a cache or an index does not know the user
	ErrorText Kind = "error-text" // a refusal quotes the thing
	Role      Kind = "role"       // a user who may only read can write
	Grant     Kind = "grant"      // access outlasts its revocation
	LookAlike Kind = "look-alike" // one user's name matches another's
)

// All returns the applications.
func All() []App { return []App{CRM(), Wiki(), Shop()} }

// Fault finds one of the application's faults.
func (a App) Fault(name string) (Fault, bool) {
	i := slices.IndexFunc(a.Faults, func(f Fault) bool { return f.Name == name })
	if i < 0 {
		return Fault{}, false
	}
	return a.Faults[i], true
}
