package signin

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"time"

	"github.com/crosstalk/crosstalk/internal/guard"
)

// patience is how long a person has to sign in.
const patience = 10 * time.Minute

// attend has a person sign in, and waits on loopback for her browser to come back.
func (u *User) attend(ctx context.Context, open func(page string)) error {
	listener, err := guard.Listen("127.0.0.1:0", false)
	if err != nil {
		return err
	}
	defer listener.Close()
	return u.authorize(ctx, "http://"+listener.Addr().String()+"/callback", func(ctx context.Context, page *url.URL) (url.Values, error) {
		query := page.Query()
		state, answers := query.Get("state"), make(chan url.Values, 1)
		server := &http.Server{ReadHeaderTimeout: u.Timeout, Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			// Any web page can send a browser here, but none knows the state.
			if r.URL.Query().Get("state") != state {
				http.Error(w, "This is not the sign-in that crosstalk is waiting for.", http.StatusBadRequest)
				return
			}
			_, _ = io.WriteString(w, "You can close this window, and go back to crosstalk.\n") // the answer counts even if the browser has left
			select {
			case answers <- r.URL.Query():
			default:
			}
		})}
		go func() { _ = server.Serve(listener) }() // it ends with Shutdown
		defer func() {
			brief, cancel := context.WithTimeout(ctx, time.Second)
			defer cancel()
			_ = server.Shutdown(brief) // a browser may keep a spare connection open
		}()

		// Otherwise a provider that remembers the last user signs her in again.
		query.Set("prompt", "login")
		open(page.ResolveReference(&url.URL{RawQuery: query.Encode()}).String())
		select {
		case answer := <-answers:
			return answer, nil
		case <-ctx.Done():
			return nil, errors.New("the sign-in was interrupted\nhint: run it again, and finish it in the browser")
		case <-time.After(patience):
			return nil, fmt.Errorf("nobody signed in within %v\nhint: the browser must run on this machine, since it comes back to %s", patience, listener.Addr())
		}
	})
}
