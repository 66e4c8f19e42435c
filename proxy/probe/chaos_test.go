package probe_test

import (
	"context"
	"fmt"
	"io"
	"log"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/crosstalk/crosstalk/analyzers"
	"github.com/crosstalk/crosstalk/internal/practice"
)

// unreliable passes requests on to a correct server, and spoils one in eight.
func unreliable(t *testing.T, target string, seed uint64) string {
	to := must(url.Parse(target))
	transport := &http.Transport{}
	relay := &httputil.ReverseProxy{
		Rewrite:   func(r *httputil.ProxyRequest) { r.SetURL(&url.URL{Scheme: to.Scheme, Host: to.Host}) },
		Transport: transport, FlushInterval: -1, ErrorLog: log.New(io.Discard, "", 0),
	}
	var mu sync.Mutex
	dice, requests := rand.New(rand.NewPCG(seed, 0)), 0
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		mu.Lock()
		roll := dice.IntN(32)
		if requests++; requests <= 6 {
			roll = -1 // the first handshake
		}
		mu.Unlock()
		switch roll {
		case 0:
			w.WriteHeader(http.StatusInternalServerError)
		case 1:
			panic(http.ErrAbortHandler)
		case 2:
			_, _ = io.Copy(io.Discard, r.Body)
			<-r.Context().Done()
			panic(http.ErrAbortHandler) // to return would be to answer 200
		case 3:
			// A stream that dies young.
			ctx, cancel := context.WithTimeout(r.Context(), 20*time.Millisecond)
			defer cancel()
			relay.ServeHTTP(w, r.WithContext(ctx))
		default:
			relay.ServeHTTP(w, r)
		}
	}))
	t.Cleanup(func() {
		server.Close()
		transport.CloseIdleConnections()
	})
	return server.URL + to.Path
}

// Whatever step fails, the run ends, nothing is left running and no leak is made
// up. PROBE_TEST_SEEDS asks for more seeds.
func TestAnUnreliableServerIsInconclusive(t *testing.T) {
	seeds, _ := strconv.Atoi(os.Getenv("PROBE_TEST_SEEDS"))
	run, wait := sideBySide(t)
	defer wait()
	for seed := range uint64(max(seeds, 1)) {
		for _, era := range eras {
			run(fmt.Sprint(era, "/", seed), func(t *testing.T) {
				r := practiceRig(t, practice.Options{Era: era})
				r.aim(unreliable(t, r.target, seed))
				r.Timeout, r.Quiet = time.Second, 20*time.Millisecond
				r.run().want(analyzers.Inconclusive)
			})
		}
	}
}
