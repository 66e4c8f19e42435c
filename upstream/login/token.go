package login

import (
	"mime"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/golang-jwt/jwt/v5"

	"github.com/crosstalk/crosstalk/proxy/traffic"
)

const (
	grantCode     = "authorization_code"
	grantRefresh  = "refresh_token"
	grantClient   = "client_credentials"
	grantExchange = "urn:ietf:params:oauth:grant-type:token-exchange"
	grantBearer   = "urn:ietf:params:oauth:grant-type:jwt-bearer"
)

var grantTypes = []string{grantCode, grantRefresh, grantClient, grantExchange, grantBearer}

// tokenRequest is a request to one issuer's token endpoint.
type tokenRequest struct {
	at     *issuer
	form   url.Values
	client client
}

// token serves the token endpoint. Every request, however bad, is recorded
// before it is answered, so a grant is earlier in the stream than any use of it.
func (s *Server) token(at *issuer, w http.ResponseWriter, r *http.Request) {
	formErr := r.ParseForm()
	req := tokenRequest{at: at, form: r.PostForm, client: presentedClient(r)}
	mediaType, _, _ := mime.ParseMediaType(r.Header.Get("Content-Type"))

	var a answer
	f := s.faults.current()
	switch {
	case f != nil:
		a = f.answer()
	case formErr != nil || mediaType != "application/x-www-form-urlencoded":
		a = refuse("invalid_request", "send the request as application/x-www-form-urlencoded, in at most 1 MiB")
	default:
		a = s.grant(req)
	}
	s.record(req, a)
	if why, refused := a.body["error_description"].(string); refused && f == nil {
		s.options.Log.Warn().Str("issuer", at.name).Str("reason", why).Msg("the test login server refused a token request")
	}

	s.holds.Wait(r.Context())
	if f != nil {
		f.delay(r.Context())
	}
	a.send(w)
}

func (s *Server) grant(req tokenRequest) answer {
	if err := req.at.authenticate(req.client); err != nil {
		return failure(http.StatusUnauthorized, "invalid_client", err.Error())
	}
	if !validResources(req.form) {
		return refuse("invalid_target", badResource)
	}
	switch req.form.Get("grant_type") {
	case grantCode:
		return s.redeemCode(req)
	case grantRefresh:
		return s.refresh(req)
	case grantClient:
		return s.clientCredentials(req)
	case grantExchange, grantBearer:
		return s.exchange(req)
	default:
		return refuse("unsupported_grant_type", "grant_type must be one of: "+strings.Join(grantTypes, ", "))
	}
}

func (s *Server) clientCredentials(req tokenRequest) answer {
	if req.client.id == "" {
		return failure(http.StatusUnauthorized, "invalid_client", "client credentials need a client_id; any will do")
	}
	audience, scope := requested(req.form)
	claims := req.at.claims(req.client.id, audience, scope, defaultLifetime)
	return req.issue(req.at, claims, false)
}

// issue answers with an access token that names the requesting client. The
// reply always states the token's scope.
func (req tokenRequest) issue(by *issuer, claims jwt.MapClaims, opaque bool) answer {
	if req.client.id != "" {
		claims["client_id"], claims["azp"] = req.client.id, req.client.id
	}
	token, err := by.encode(claims, opaque || req.form.Get("token_format") == "opaque")
	if err != nil {
		return broken(err)
	}
	body := object{"access_token": token, "token_type": "Bearer"}
	if expires, ok := claims["exp"].(int64); ok {
		body["expires_in"] = max(expires-time.Now().Unix(), 1)
	}
	if scope, ok := claims["scope"]; ok {
		body["scope"] = scope
	}
	return answer{http.StatusOK, body}
}

func (s *Server) record(req tokenRequest, a answer) {
	rec := s.options.Recorder
	if rec == nil {
		return
	}
	event := &traffic.Event{Kind: traffic.KindGrant, Method: "unsupported", Status: a.status}
	if grantType := req.form.Get("grant_type"); slices.Contains(grantTypes, grantType) {
		event.Method = grantType
	}
	if subject := req.subjectToken(); subject != "" {
		event.Caller = rec.Inspect(traffic.NewSecret(subject))
	}
	if token, ok := a.body["access_token"].(string); ok {
		event.Issued = rec.Inspect(traffic.NewSecret(token))
	}
	refresh, _ := a.body["refresh_token"].(string)
	for _, secret := range []string{req.client.secret, refresh} {
		// A client secret may be any word, and a word must not vanish from the traffic.
		if len(secret) >= 16 {
			rec.Inspect(traffic.NewSecret(secret)) // redacted from now on
		}
	}
	rec.Record(event)
}

func scopes(form url.Values) []string { return strings.Fields(strings.Join(form["scope"], " ")) }

// targets returns the audiences that a request asks for, by either parameter.
func targets(form url.Values) []string {
	var all []string
	for _, target := range slices.Concat(form["audience"], form["resource"]) {
		if target != "" && !slices.Contains(all, target) {
			all = append(all, target)
		}
	}
	return all
}

const badResource = "resource must be an absolute URI with no fragment (RFC 8707); send a plain name as audience"

func validResources(form url.Values) bool {
	return !slices.ContainsFunc(form["resource"], func(resource string) bool {
		u, err := url.Parse(resource)
		return resource != "" && (err != nil || !u.IsAbs() || strings.Contains(resource, "#"))
	})
}

// beyond returns what asked holds and held does not.
func beyond(asked, held []string) []string {
	return slices.DeleteFunc(slices.Clone(asked), func(item string) bool { return slices.Contains(held, item) })
}
