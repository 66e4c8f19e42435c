// Package sweep learns a server by using it as each user, and then tries every
// operation as the other.
package sweep

import (
	"context"
	"errors"

	"github.com/crosstalk/crosstalk/proxy/probe"
	"github.com/crosstalk/crosstalk/proxy/traffic"
)

// Summary is what a sweep knows and the report does not.
type Summary struct {
	// Calls counts the calls of operations.
	Calls int
	// Left lists what the sweep made and could not remove.
	Left []Leftover
	// Records describes the kinds of thing whose calls it has proved to work, for probes.records.
	Records []probe.Record
}

// Leftover is Count things of Owner's that the tool Operation made.
type Leftover struct {
	Owner, Operation string
	Count            int
}

// Step says what a sweep would do with one operation.
type Step struct {
	// Operation is tool:NAME, prompt:NAME or a resource's URI template.
	Operation string
	// Called says whether it may be called, and Does says how, or why not.
	Called bool
	Does   string
	// Fix is the line of config that would have it called.
	Fix string
}

// Examples collects the calls that a server accepted, as a source of valid arguments.
// The zero value is ready to use.
type Examples struct{}

// Observe implements traffic.Observer.
func (*Examples) Observe(*traffic.Event) {}

var errUnbuilt = errors.New("the sweep is not built yet")

// Run sweeps the server. With an error from ctx it still returns the summary.
func Run(context.Context, Options) (*Summary, error) { return nil, errUnbuilt }

// Plan lists the server's operations and what Run would do with each. It calls none.
func Plan(context.Context, Options) ([]Step, error) { return nil, errUnbuilt }
