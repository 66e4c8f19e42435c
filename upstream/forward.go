package upstream

import (
	"io"
	stdlog "log"
	"net/http"
	"net/http/httputil"

	"github.com/rs/zerolog"

	"github.com/crosstalk/crosstalk/internal/guard"
)

// mock relays calls to the user's own mock. It follows no redirect.
type mock struct {
	httputil.ReverseProxy
	transport *http.Transport
}

func newMock(options Options, log zerolog.Logger) (*mock, error) {
	target, err := guard.ParseURL(options.Forward)
	if err != nil {
		return nil, err
	}
	g, err := guard.New(guard.Options{Target: options.Forward, AuthorizedBy: options.AuthorizedBy})
	if err != nil {
		return nil, err
	}
	m := &mock{transport: g.Transport(options.RootCAs)}
	m.Transport = m.transport
	m.FlushInterval = -1
	m.ErrorLog = stdlog.New(io.Discard, "", 0)
	m.Rewrite = func(pr *httputil.ProxyRequest) {
		// ReverseProxy tidies these, but the mock should see what the server sent.
		pr.Out.URL.RawQuery = pr.In.URL.RawQuery
		for _, name := range []string{"Forwarded", "X-Forwarded-For", "X-Forwarded-Host", "X-Forwarded-Proto"} {
			if values, ok := pr.In.Header[name]; ok {
				pr.Out.Header[name] = values
			}
		}
		pr.SetURL(target)
	}
	m.ErrorHandler = func(w http.ResponseWriter, r *http.Request, err error) {
		const problem = "the mock behind this upstream did not answer"
		if r.Context().Err() == nil {
			// An error can quote what the mock sent, so it passes redaction.
			cause, _, _ := options.Recorder.Body([]byte(err.Error()))
			log.Warn().Str("forward", target.Host).Bytes("cause", cause).Msg(problem)
		}
		http.Error(w, "crosstalk: "+problem+"\nhint: start it, or correct the upstream's forward address", http.StatusBadGateway)
	}
	return m, nil
}

// relay passes a call on, and shows seen the mock's reply before the caller gets it.
func (m *mock) relay(w http.ResponseWriter, r *http.Request, seen func(*http.Response)) {
	proxy := m.ReverseProxy
	proxy.ModifyResponse = func(response *http.Response) error {
		seen(response)
		return nil
	}
	proxy.ServeHTTP(w, r)
}
