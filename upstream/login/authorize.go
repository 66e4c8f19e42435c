package login

import (
	"cmp"
	_ "embed"
	"encoding/json"
	"errors"
	"fmt"
	"html/template"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"
)

//go:embed pick.html
var pickHTML string

var pickPage = template.Must(template.New("pick").Parse(pickHTML))

// User is someone whom the sign-in page offers.
type User struct {
	// Name is the label on the page; it defaults to Subject.
	Name string
	// Issuer is an issuer's name; "" is the default issuer.
	Issuer string
	// Subject defaults to Name.
	Subject string
	// Scope is the most that the user grants. If empty, it is whatever is asked.
	Scope []string
	// Claims go into the user's tokens, as for Token.
	Claims map[string]any
}

func (s *Server) checkUsers() error {
	for _, u := range s.options.Users {
		name := cmp.Or(u.Name, u.Subject)
		if name == "" {
			return errors.New("a test user has no name\nhint: give it a name or a subject")
		}
		if _, err := s.find(u.Issuer); err != nil {
			return fmt.Errorf("test user %s: %w", name, err)
		}
		if _, err := json.Marshal(u.Claims); err != nil {
			return fmt.Errorf("test user %s: %w\nhint: each claim must be a value that JSON can hold", name, err)
		}
	}
	return nil
}

// usersAt returns the users of one issuer.
func (s *Server) usersAt(at *issuer) []User {
	var users []User
	for _, u := range s.options.Users {
		if home, _ := s.find(u.Issuer); home == at {
			u.Name, u.Subject = cmp.Or(u.Name, u.Subject), cmp.Or(u.Subject, u.Name)
			users = append(users, u)
		}
	}
	if len(users) == 0 {
		return []User{{Name: "alice", Subject: "alice"}, {Name: "bob", Subject: "bob"}}
	}
	return users
}

// user returns the user with this name, or makes one up.
func (s *Server) user(at *issuer, name string) User {
	users := s.usersAt(at)
	if n := slices.IndexFunc(users, func(u User) bool { return u.Name == name }); n >= 0 {
		return users[n]
	}
	return User{Name: name, Subject: name}
}

// authorize serves the authorization endpoint. It sets no cookie and remembers
// nobody, so each window can sign in as another user.
func (s *Server) authorize(at *issuer, w http.ResponseWriter, r *http.Request) {
	if r.ParseForm() != nil {
		http.Error(w, "the authorization request cannot be parsed\nhint: URL-encode its parameters", http.StatusBadRequest)
		return
	}
	form := r.Form
	clientName, redirect, why := at.redirectFor(form)
	if redirect == nil {
		http.Error(w, why, http.StatusBadRequest)
		return
	}
	sendBack := func(query url.Values) {
		query.Set("iss", at.url)
		if form.Has("state") {
			query.Set("state", form.Get("state"))
		}
		redirect.RawQuery = strings.TrimPrefix(redirect.RawQuery+"&"+query.Encode(), "&")
		w.Header().Set("Cache-Control", "no-store")
		http.Redirect(w, r, redirect.String(), http.StatusFound)
	}
	if code, why := malformedAuthorization(form); code != "" {
		sendBack(url.Values{"error": {code}, "error_description": {why}})
		return
	}

	name := pickedUser(r)
	if name == "" {
		s.showPage(at, w, r, clientName)
		return
	}
	user := s.user(at, name)
	scope := firstList(scopes(form), user.Scope)
	if len(user.Scope) > 0 {
		scope = beyond(scope, beyond(scope, slices.Concat(user.Scope, loginScopes)))
	}
	code, err := at.seal(codePurpose, consent{
		User: name, Client: digest(form.Get("client_id")), Scope: scope, Audience: targets(form),
		Redirect: form.Get("redirect_uri"), Challenge: form.Get("code_challenge"), Nonce: form.Get("nonce"),
		Expires: time.Now().Add(codeLifetime).Unix(),
	})
	if err != nil {
		broken(err).send(w)
		return
	}
	sendBack(url.Values{"code": {code}})
}

// pickedUser returns the name chosen on the page, or given as login_hint by a
// program. A link on a web page always gets the page, and so needs a click.
func pickedUser(r *http.Request) string {
	if site := r.Header.Get("Sec-Fetch-Site"); r.Method == http.MethodGet && (site == "" || site == "none") {
		return r.Form.Get("login_hint")
	}
	return strings.TrimSpace(r.PostForm.Get("user"))
}

// redirectFor returns where the answer may go, or why there is no such place. A
// web page cannot register a client, and without registration a code can only
// go to loopback, so no site can have one sent to itself.
func (i *issuer) redirectFor(form url.Values) (clientName string, to *url.URL, why string) {
	id, uri := form.Get("client_id"), form.Get("redirect_uri")
	var reg registration
	registered := i.open(clientPurpose, id, &reg)
	if uri == "" && len(reg.Redirects) == 1 {
		uri = reg.Redirects[0]
	}
	to = parseRedirect(uri)
	switch {
	case id == "":
		return "", nil, "client_id is missing\nhint: start the sign-in from your MCP client"
	case to == nil:
		return "", nil, "redirect_uri is missing or unsafe\nhint: use https, http on loopback or an app's own scheme, and no fragment"
	case registered && !reg.allows(to):
		return "", nil, "redirect_uri is not one that this client registered\nhint: make the client forget its registration, and sign in again"
	case registered:
		return cmp.Or(reg.Name, "A client"), to, ""
	case !onLoopback(to):
		return "", nil, "a client that has not registered can only be sent back to loopback\nhint: register it at " + i.url + "/register"
	}
	return id, to, ""
}

func malformedAuthorization(form url.Values) (code, why string) {
	switch {
	case form.Get("response_type") != "code":
		return "unsupported_response_type", "response_type must be code"
	case form.Get("code_challenge") == "" || form.Get("code_challenge_method") != "S256":
		return "invalid_request", "PKCE is required, with code_challenge_method S256"
	case !validResources(form):
		return "invalid_target", badResource
	}
	return "", ""
}

func (s *Server) showPage(at *issuer, w http.ResponseWriter, r *http.Request, clientName string) {
	h := w.Header()
	h.Set("Content-Type", "text/html; charset=utf-8")
	h.Set("Cache-Control", "no-store")
	h.Set("Content-Security-Policy", "default-src 'none'; style-src 'unsafe-inline'; frame-ancestors 'none'")
	h.Set("X-Frame-Options", "DENY")
	// Under no-referrer the form would post with the Origin null, and be refused.
	h.Set("Referrer-Policy", "same-origin")
	_ = pickPage.Execute(w, object{ // fails only if the browser has left
		"Issuer": at.name, "Client": clientName, "Users": s.usersAt(at),
		"Scope": r.Form.Get("scope"), "Audience": strings.Join(targets(r.Form), ", "),
		"Action": at.path + "/authorize?" + r.Form.Encode(),
	})
}
