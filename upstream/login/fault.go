package login

import (
	"context"
	"net/http"
	"slices"
	"sync"
)

// fault is one call of Fail that has not been restored.
type fault struct {
	how      string
	restored chan struct{}
}

// faults lists the faults in force. The newest applies.
type faults struct {
	mu     sync.Mutex
	active []*fault
}

// Hold makes the next token request wait, after it is recorded and before it is
// answered. arrived is closed when it starts to wait. release lets it go, or
// cancels the hold if no request has come; it may be called more than once.
func (s *Server) Hold() (arrived <-chan struct{}, release func()) { return s.holds.Add() }

// Fail makes every token request fail until restore is called. Discovery, the
// keys and Mint go on working. how is one of:
//
//	"500"       status 500; so is any word that is not in this list
//	"refusal"   status 400 and the error invalid_grant
//	"timeout"   no answer until restore, and then status 504
//	"no-token"  status 200 and a reply without access_token
func (s *Server) Fail(how string) (restore func()) {
	f := &fault{how: how, restored: make(chan struct{})}
	s.faults.mu.Lock()
	defer s.faults.mu.Unlock()
	s.faults.active = append(s.faults.active, f)
	return sync.OnceFunc(func() {
		s.faults.mu.Lock()
		defer s.faults.mu.Unlock()
		s.faults.active = slices.DeleteFunc(s.faults.active, func(other *fault) bool { return other == f })
		close(f.restored)
	})
}

func (fs *faults) current() *fault {
	fs.mu.Lock()
	defer fs.mu.Unlock()
	if len(fs.active) == 0 {
		return nil
	}
	return fs.active[len(fs.active)-1]
}

func (f *fault) answer() answer {
	const why = "the test login server was told to fail"
	switch f.how {
	case "refusal":
		return refuse("invalid_grant", why)
	case "timeout":
		return failure(http.StatusGatewayTimeout, "temporarily_unavailable", why)
	case "no-token":
		return answer{http.StatusOK, object{"token_type": "Bearer", "expires_in": int(defaultLifetime.Seconds())}}
	default:
		return failure(http.StatusInternalServerError, "server_error", why)
	}
}

// delay is the silence of a time-out.
func (f *fault) delay(ctx context.Context) {
	if f.how != "timeout" {
		return
	}
	select {
	case <-f.restored:
	case <-ctx.Done():
	}
}
