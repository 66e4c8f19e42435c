package upstream_test

import (
	"crypto/tls"
	"crypto/x509"
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"testing"

	"github.com/crosstalk/crosstalk/proxy"
	"github.com/crosstalk/crosstalk/proxy/traffic"
	"github.com/crosstalk/crosstalk/upstream"
)

func TestStandsInForHosts(t *testing.T) {
	ca, err := proxy.LoadCA(t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	network := upstream.NewNetwork(ca)
	first := start(t, upstream.Options{Network: network, Hosts: []string{"API.one.invalid"}})
	second := start(t, upstream.Options{Network: network, Hosts: []string{"*.two.invalid"}})
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(ca.PEM())
	through, _ := url.Parse(first.URL())
	// Its connections stay open, so that Close has tunnels to end.
	transport := &http.Transport{Proxy: http.ProxyURL(through), TLSClientConfig: &tls.Config{RootCAs: roots}}
	get := func(address string) int {
		response, err := (&http.Client{Transport: transport}).Get(address)
		if err != nil {
			return 0
		}
		defer response.Body.Close()
		_, _ = io.Copy(io.Discard, response.Body)
		return response.StatusCode
	}
	for address, to := range map[string]*bench{"https://api.one.invalid/a": first, "http://api.one.invalid/a": first, "https://eu.two.invalid:8443/a": second} {
		if status, events := get(address), to.recorded(); status != 200 || len(events) != 1 || events[0].Path != "/a" {
			t.Errorf("%s: status %d, events %v", address, status, events)
		}
	}

	other := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { t.Error("another host was dialled") }))
	defer other.Close()
	for address, host := range map[string]string{"https://two.invalid/": "two.invalid", other.URL: "127.0.0.1"} {
		if status, events := get(address), first.recorded(); status == 200 || len(events) != 1 || events[0].Kind != traffic.KindGap || !strings.Contains(events[0].Gap.Cause, host) {
			t.Errorf("%s: status %d, events %v", address, status, events)
		}
	}

	transport = &http.Transport{Proxy: http.ProxyURL(through), TLSClientConfig: &tls.Config{RootCAs: x509.NewCertPool()}}
	if get("https://api.one.invalid/"); !strings.Contains(await(t, first.events).Gap.Cause, "TLS handshake") {
		t.Error("a client that does not trust the CA went unreported")
	}
}
