// Package rules is the catalogue of what Crosstalk checks, and the user's
// policy on sharing, delegation and waivers. It judges nothing itself.
//
// A rule's id is class/name. Ids are never renamed or reused.
package rules

import (
	"slices"
	"strings"
)

// Rule is one thing that must hold for a server to keep its users apart.
type Rule struct {
	ID string
	// Holds says in one line what is true of a server that passes.
	Holds string
	// Doc says how a breach is seen, and what is not one.
	Doc string
	// Fix says how to mend a server that breaks the rule.
	Fix string
	// Spec says where the rule stands in the MCP specification, and how firmly.
	Spec string
	CWE  int
}

// Class returns the leak class that the rule belongs to.
func (r Rule) Class() string {
	class, _, _ := strings.Cut(r.ID, "/")
	return class
}

// Class is a kind of leak.
type Class struct {
	Name string
	// XID is Stranger Test's number for the class, where it has published one.
	XID string
	// Crosses says what gets from one user to another.
	Crosses string
	Rules   []Rule
}

// Classes returns the catalogue, in the order in which reports list it.
func Classes() []Class { return slices.Clone(catalogue) }

// FindClass looks a class up by name.
func FindClass(name string) (Class, bool) {
	i := slices.IndexFunc(catalogue, func(c Class) bool { return c.Name == name })
	if i < 0 {
		return Class{}, false
	}
	return catalogue[i], true
}

// Find looks a rule up by id.
func Find(id string) (Rule, bool) {
	class, _ := FindClass(Rule{ID: id}.Class())
	i := slices.IndexFunc(class.Rules, func(r Rule) bool { return r.ID == id })
	if i < 0 {
		return Rule{}, false
	}
	return class.Rules[i], true
}
