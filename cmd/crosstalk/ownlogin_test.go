package main

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"flag"
	"fmt"
	"html"
	"io"
	"log"
	"net"
	"net/http"
	"net/url"
	"os"
	"strings"
	"sync"

	"github.com/golang-jwt/jwt/v5"
	"github.com/modelcontextprotocol/go-sdk/mcp"
	"golang.org/x/oauth2"
)

// ownLogin is a server that accepts only opaque tokens of its own. With ISSUER it
// asks for consent and sends the user there; without, it asks for her name.
type ownLogin struct {
	url      string
	lifetime int
	provider oauth2.Config
	// things maps each transaction, code and token to what it stands for.
	things sync.Map
}

const providerVerifier = "a-verifier-that-is-long-enough-for-the-standard"

func ownLoginServer() {
	listen, lifetime, leaky := flag.String("listen", "", ""), flag.Int("lifetime", 3600, ""), flag.Bool("leaky", false, "")
	flag.Parse()
	s, issuer := &ownLogin{url: "http://" + *listen, lifetime: *lifetime}, os.Getenv("ISSUER")
	s.provider = oauth2.Config{ClientID: "notes", RedirectURL: s.url + "/back", Endpoint: oauth2.Endpoint{AuthURL: issuer + "/authorize", TokenURL: issuer + "/token"}}
	document := func(path string, body map[string]any) {
		http.HandleFunc(path, func(w http.ResponseWriter, _ *http.Request) { sendJSON(w, http.StatusOK, body) })
	}
	document("/.well-known/oauth-protected-resource/mcp", map[string]any{"resource": s.url + "/mcp", "authorization_servers": []string{s.url}})
	document("/.well-known/oauth-authorization-server", map[string]any{
		"issuer": s.url, "authorization_endpoint": s.url + "/authorize", "token_endpoint": s.url + "/token",
		"registration_endpoint": s.url + "/register", "code_challenge_methods_supported": []string{"S256"},
	})
	http.HandleFunc("POST /register", func(w http.ResponseWriter, _ *http.Request) {
		sendJSON(w, http.StatusCreated, map[string]any{"client_id": rand.Text(), "token_endpoint_auth_method": "none"})
	})
	http.HandleFunc("GET /authorize", func(w http.ResponseWriter, r *http.Request) {
		fields := `<input name=user><button>Sign in</button>`
		if issuer != "" {
			fields = `<button name=say value=no>No</button><button name=say value=yes>Yes</button>`
		}
		http.SetCookie(w, &http.Cookie{Name: "visit", Value: "1"})
		fmt.Fprintf(w, `<form method=post><input type=hidden name=asked value="%s">%s</form>`, html.EscapeString(r.URL.RawQuery), fields)
	})
	http.HandleFunc("POST /authorize", s.decide)
	http.HandleFunc("GET /back", s.back)
	http.HandleFunc("POST /token", s.token)
	notes := notesHandler(*leaky, false, func(r *mcp.CallToolRequest, _ noteInput) string { return s.holder(r.Extra.Header) })
	http.HandleFunc("/mcp", func(w http.ResponseWriter, r *http.Request) {
		if s.holder(r.Header) == "" {
			w.Header().Set("WWW-Authenticate", `Bearer resource_metadata="`+s.url+`/.well-known/oauth-protected-resource/mcp"`)
			w.WriteHeader(http.StatusUnauthorized)
			return
		}
		notes.ServeHTTP(w, r)
	})
	listener, err := net.Listen("tcp", *listen)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println("listening")
	log.Fatal(http.Serve(listener, nil))
}

func sendJSON(w http.ResponseWriter, status int, body any) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(body)
}

func (s *ownLogin) issue(kind, meaning string) string {
	thing := "s3cret" + rand.Text()
	s.things.Store(kind+thing, meaning)
	return thing
}

func (s *ownLogin) redeem(kind, thing string) string {
	meaning, _ := s.things.LoadAndDelete(kind + thing)
	text, _ := meaning.(string)
	return text
}

func (s *ownLogin) holder(h http.Header) string {
	meaning, _ := s.things.Load("access" + strings.TrimPrefix(h.Get("Authorization"), "Bearer "))
	user, _ := meaning.(string)
	return user
}

func (s *ownLogin) decide(w http.ResponseWriter, r *http.Request) {
	if _, err := r.Cookie("visit"); err == nil && r.FormValue("say") == "yes" {
		http.Redirect(w, r, s.provider.AuthCodeURL(s.issue("asked", r.FormValue("asked")), oauth2.S256ChallengeOption(providerVerifier)), http.StatusFound)
		return
	}
	s.sendBack(w, r, r.FormValue("asked"), r.FormValue("user"))
}

func (s *ownLogin) back(w http.ResponseWriter, r *http.Request) {
	var claims jwt.RegisteredClaims
	if token, err := s.provider.Exchange(r.Context(), r.FormValue("code"), oauth2.VerifierOption(providerVerifier)); err == nil {
		_, _, _ = jwt.NewParser().ParseUnverified(token.AccessToken, &claims)
	}
	s.sendBack(w, r, s.redeem("asked", r.FormValue("state")), claims.Subject)
}

func (s *ownLogin) sendBack(w http.ResponseWriter, r *http.Request, query, user string) {
	asked, _ := url.ParseQuery(query)
	answer := url.Values{"state": asked["state"], "error": {"access_denied"}}
	if user != "" {
		answer = url.Values{"state": asked["state"], "code": {s.issue(asked.Get("code_challenge"), user)}}
	}
	http.Redirect(w, r, asked.Get("redirect_uri")+"?"+answer.Encode(), http.StatusFound)
}

func (s *ownLogin) token(w http.ResponseWriter, r *http.Request) {
	user := s.redeem(oauth2.S256ChallengeFromVerifier(r.FormValue("code_verifier")), r.FormValue("code")) + s.redeem("refresh", r.FormValue("refresh_token"))
	if user == "" {
		sendJSON(w, http.StatusBadRequest, map[string]any{"error": "invalid_grant", "error_description": r.FormValue("refresh_token") + " is unknown"})
		return
	}
	fmt.Println(r.FormValue("grant_type"), "for", user)
	sendJSON(w, http.StatusOK, map[string]any{"access_token": s.issue("access", user), "refresh_token": s.issue("refresh", user), "token_type": "Bearer", "expires_in": s.lifetime})
}

// browser is a person who types her name on the page, after a stray request to the callback.
func browser() {
	page, _ := url.Parse(os.Args[2])
	if resp, err := http.Get(page.Query().Get("redirect_uri") + "?code=stray&state=wrong"); err != nil || resp.Body.Close() != nil || resp.StatusCode != http.StatusBadRequest {
		log.Fatal("the callback took a stray request")
	}
	if resp, err := http.PostForm(os.Args[2], url.Values{"asked": {page.RawQuery}, "user": {strings.Trim(os.Args[1], "-")}}); err == nil {
		_, _ = io.Copy(io.Discard, resp.Body)
		resp.Body.Close()
	}
}

type noteInput struct {
	ID   string `json:"id,omitempty"`
	Text string `json:"text,omitempty"`
	Who  string `json:"who,omitempty"`
}

// notesOf keeps notes for the users that caller tells apart. A leaky one lets any user read any note.
func notesOf(leaky bool, caller func(*mcp.CallToolRequest, noteInput) string) *mcp.Server {
	type note struct{ owner, text string }
	var notes sync.Map
	server := mcp.NewServer(&mcp.Implementation{Name: "notes"}, nil)
	mcp.AddTool(server, &mcp.Tool{Name: "save_note"}, func(_ context.Context, r *mcp.CallToolRequest, in noteInput) (*mcp.CallToolResult, *noteInput, error) {
		if caller(r, in) == "" {
			return nil, nil, fmt.Errorf("%q is no key", in.Who)
		}
		id := rand.Text()
		notes.Store(id, note{caller(r, in), in.Text})
		return nil, &noteInput{ID: id}, nil
	})
	mcp.AddTool(server, &mcp.Tool{Name: "get_note"}, func(_ context.Context, r *mcp.CallToolRequest, in noteInput) (*mcp.CallToolResult, *noteInput, error) {
		if found, ok := notes.Load(in.ID); ok && caller(r, in) != "" && (leaky || found.(note).owner == caller(r, in)) {
			return nil, &noteInput{Text: found.(note).text}, nil
		}
		return nil, nil, fmt.Errorf("there is no such note for the key %q", in.Who)
	})
	mcp.AddTool(server, &mcp.Tool{Name: "version"}, func(context.Context, *mcp.CallToolRequest, struct{}) (*mcp.CallToolResult, any, error) {
		return &mcp.CallToolResult{Content: []mcp.Content{&mcp.TextContent{Text: "1"}}}, nil, nil
	})
	return server
}

func notesHandler(leaky, sessions bool, caller func(*mcp.CallToolRequest, noteInput) string) http.Handler {
	server := notesOf(leaky, caller)
	return mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return server }, &mcp.StreamableHTTPOptions{Stateless: !sessions})
}
