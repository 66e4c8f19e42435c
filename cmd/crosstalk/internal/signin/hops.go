package signin

import (
	"fmt"
	"net/http"
	"net/url"

	"github.com/crosstalk/crosstalk/internal/guard"
)

// hops sends each request of a sign-in, if its host may be contacted. The server
// under test chooses those hosts, so none is taken on its word.
type hops struct {
	Options
	// refusal is the first one, which the OAuth library may pass over in silence.
	refusal error
}

func (h *hops) RoundTrip(req *http.Request) (*http.Response, error) {
	g, err := h.guardFor(req.URL)
	if err != nil {
		return nil, err
	}
	transport := g.Transport(h.Roots)
	transport.DisableKeepAlives = true
	return transport.RoundTrip(req)
}

// guardFor returns the guard that lets a URL be contacted.
func (h *hops) guardFor(to *url.URL) (*guard.Guard, error) {
	if (to.Scheme == "http" || to.Scheme == "https") && h.Guard.Check(to) == nil {
		return h.Guard, nil
	}
	for _, host := range h.LoginHosts {
		if named := (&url.URL{Scheme: "https", Host: host}); guard.SameOrigin(to, named) {
			return guard.New(guard.Options{Target: named.String(), AuthorizedBy: "login_hosts"})
		}
	}
	wayOut := "a login host must use https"
	if to.Scheme == "https" {
		wayOut = fmt.Sprintf("if that is your login provider, add login_hosts: [%q] to the config", to.Host)
	}
	err := fmt.Errorf("refusing to contact %s://%s, to which the sign-in leads: it is not local, not the target and not a login host\nhint: %s", to.Scheme, to.Host, wayOut)
	if h.refusal == nil {
		h.refusal = err
	}
	return nil, err
}
