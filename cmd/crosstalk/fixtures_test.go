package main

import (
	"context"
	"encoding/pem"
	"flag"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"path/filepath"
	"strings"

	"github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/rogpeppe/go-internal/testscript"

	"github.com/crosstalk/crosstalk/internal/practice"
	"github.com/crosstalk/crosstalk/upstream/login"
)

// serve [FAULT] runs a practice server at $TARGET in place of the last one, and
// writes the crosstalk.yaml for it unless the script has its own.
func serve(ts *testscript.TestScript, _ bool, args []string) {
	if last := servers(ts); *last != nil {
		ts.Check((*last).Close())
	}
	// The server wants the keys as it starts, which is before any crosstalk does.
	keys, err := login.Start(login.Options{KeyDir: filepath.Join(ts.Getenv("CROSSTALK_HOME"), "login")})
	ts.Check(err)
	ts.Defer(func() { keys.Close() })
	issuer := "http://" + ts.Getenv("LOGIN")
	server, err := practice.Start(practice.Options{
		Listen: ts.Getenv("SERVER"), Fault: practice.Fault(strings.Join(args, "")), Audience: ts.Getenv("TARGET"),
		Issuers:  []practice.Issuer{{Name: issuer, JWKS: keys.JWKSURL(""), TokenURL: issuer + "/token"}},
		Upstream: "http://" + ts.Getenv("UPSTREAM"), UpstreamAudience: "https://orders.example.com",
	})
	ts.Check(err)
	*servers(ts) = server
	ts.Defer(func() { server.Close() })
	if path := ts.MkAbs("crosstalk.yaml"); !exists(path) {
		ts.Check(os.WriteFile(path, []byte(os.Expand(practiceConfig, ts.Getenv)), 0o600))
	}
}

// serveTLS puts TLS before the practice server, at $TLS_TARGET, under the
// private certificate that it writes to private.pem.
func serveTLS(ts *testscript.TestScript, _ bool, _ []string) {
	front := httptest.NewUnstartedServer(*servers(ts))
	front.Config.ErrorLog = log.New(io.Discard, "", 0)
	front.StartTLS()
	ts.Defer(front.Close)
	ts.Setenv("TLS_TARGET", front.URL+"/mcp")
	ts.Check(os.WriteFile(ts.MkAbs("private.pem"), pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: front.Certificate().Raw}), 0o600))
}

type serverKey struct{}

func servers(ts *testscript.TestScript) **practice.Server {
	return ts.Value(serverKey{}).(**practice.Server)
}

const practiceConfig = `target: $TARGET
listen: $PROXY
login: {listen: $LOGIN}
identities:
  alice: {scope: [notes:read, orders:read]}
  bob: {scope: [notes:read, orders:read]}
upstreams:
  orders: {listen: $UPSTREAM, audience: https://orders.example.com}
` + practice.Probes

// notesServer is the practice server on stdio, for the user in NOTES_USER.
func notesServer() {
	fault := practice.Fault(strings.Join(os.Args[1:], ""))
	if err := practice.ServeStdio(context.Background(), practice.Options{Fault: fault}, os.Getenv("NOTES_USER"), ".", os.Stdin, os.Stdout); err != nil {
		log.Fatal(err)
	}
}

type bearer struct {
	token string
	next  http.RoundTripper
}

func (b bearer) RoundTrip(r *http.Request) (*http.Response, error) {
	r = r.Clone(r.Context())
	r.Header.Set("Authorization", "Bearer "+b.token)
	return b.next.RoundTrip(r)
}

// notesClient is a user's test suite: an ordinary SDK client that, as each user
// whose token variable is named, saves a note, reads it and lists orders.
func notesClient() {
	endpoint := flag.String("url", os.Getenv("CROSSTALK_URL"), "")
	forward := flag.Bool("forward", false, "follow HTTP_PROXY")
	code := flag.Int("exit", 0, "")
	flag.Parse()
	transport := &http.Transport{}
	if *forward {
		transport.Proxy = func(*http.Request) (*url.URL, error) { return url.Parse(os.Getenv("HTTP_PROXY")) }
	}
	for _, variable := range flag.Args() {
		session, err := mcp.NewClient(&mcp.Implementation{Name: "suite"}, nil).Connect(context.Background(),
			&mcp.StreamableClientTransport{Endpoint: *endpoint, HTTPClient: &http.Client{Transport: bearer{os.Getenv(variable), transport}}}, nil)
		if err != nil {
			log.Fatal(err)
		}
		call := func(tool string, arguments map[string]any) any {
			result, err := session.CallTool(context.Background(), &mcp.CallToolParams{Name: tool, Arguments: arguments})
			if err != nil || result.IsError {
				log.Fatalf("%s: %v %v", tool, err, result)
			}
			return result.StructuredContent
		}
		text := fmt.Sprintf("the dentist of %s expects a call on Thursday", variable)
		saved := call("save_note", map[string]any{"text": text}).(map[string]any)
		call("get_note", map[string]any{"id": saved["id"]})
		call("list_notes", nil)
		call("list_orders", map[string]any{"query": "which parcels are on their way to " + variable + " this week"})
		session.Close()
		fmt.Println("PASS", variable)
	}
	os.Exit(*code)
}
