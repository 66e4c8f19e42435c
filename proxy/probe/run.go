// Package probe drives an MCP server as two users.
package probe

import (
	"context"
	"errors"
)

// Script is what the probe of one class would do.
type Script struct {
	Class string
	// Calls lists the requests, for a reader. It is empty if Needs is set.
	Calls []string
	// Needs says what is missing before the class can be driven.
	Needs string
}

// Plan lists the calls that Run would make, and sends none. It needs no Proxy
// and no Recorder.
func Plan(o Options) ([]Script, error) { return nil, errors.ErrUnsupported }

// Run drives the server. Whatever the server does ends up in the recorded
// events; an error means that the options are wrong, a token could not be had,
// the server could not be reached at all, or ctx ended.
func Run(ctx context.Context, o Options) error { return errors.ErrUnsupported }
