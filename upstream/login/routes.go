package login

import (
	"fmt"
	"net/http"
	"strings"
)

// routes serves the first issuer at the root, and each other under its name.
func (s *Server) routes() http.Handler {
	mux := http.NewServeMux()
	for _, at := range s.issuers {
		serve := func(pattern string, endpoint func(*issuer, *http.Request) answer) {
			mux.HandleFunc(pattern, func(w http.ResponseWriter, r *http.Request) { endpoint(at, r).send(w) })
		}
		for _, document := range []string{"/.well-known/openid-configuration", "/.well-known/oauth-authorization-server"} {
			// OpenID Connect puts the issuer's path before the suffix, RFC 8414 after it.
			serve("GET "+at.path+document, s.metadata)
			if at.path != "" {
				serve("GET "+document+at.path, s.metadata)
			}
		}
		serve("GET "+at.path+"/jwks", s.jwks)
		serve("GET "+at.path+"/.well-known/jwks.json", s.jwks)
		serve("POST "+at.path+"/register", s.register)
		serve("POST "+at.path+"/introspect", s.introspect)
		serve("GET "+at.path+"/userinfo", s.userinfo)
		mux.HandleFunc("POST "+at.path+"/token", func(w http.ResponseWriter, r *http.Request) { s.token(at, w, r) })
		for _, method := range []string{"GET ", "POST "} {
			mux.HandleFunc(method+at.path+"/authorize", func(w http.ResponseWriter, r *http.Request) { s.authorize(at, w, r) })
		}
	}
	mux.HandleFunc("GET /{$}", s.index)
	return http.MaxBytesHandler(mux, maxRequest)
}

func (s *Server) index(w http.ResponseWriter, _ *http.Request) {
	w.Header().Set("Content-Type", "text/plain; charset=utf-8")
	fmt.Fprintln(w, "Crosstalk's test login server. It gives anyone a token for any user.")
	for _, i := range s.issuers {
		fmt.Fprintf(w, "\n%s\n  issuer  %[2]s\n  keys    %[2]s/jwks\n  tokens  %[2]s/token\n", i.name, i.url)
	}
}

func (s *Server) metadata(at *issuer, _ *http.Request) answer {
	return answer{http.StatusOK, object{
		"issuer":                 at.url,
		"authorization_endpoint": at.url + "/authorize",
		"token_endpoint":         at.url + "/token",
		"jwks_uri":               at.url + "/jwks",
		"registration_endpoint":  at.url + "/register",
		"introspection_endpoint": at.url + "/introspect",
		"userinfo_endpoint":      at.url + "/userinfo",

		"grant_types_supported":                          grantTypes,
		"token_endpoint_auth_methods_supported":          authMethods,
		"response_types_supported":                       []string{"code"},
		"response_modes_supported":                       []string{"query"},
		"code_challenge_methods_supported":               []string{"S256"},
		"subject_types_supported":                        []string{"public"},
		"id_token_signing_alg_values_supported":          []string{"RS256"},
		"authorization_response_iss_parameter_supported": true,
	}}
}

func (s *Server) jwks(at *issuer, _ *http.Request) answer {
	k, err := at.key()
	if err != nil {
		return broken(err)
	}
	return answer{http.StatusOK, object{"keys": []object{k.jwk()}}}
}

// introspect is RFC 7662. An issuer vouches only for its own tokens.
func (s *Server) introspect(at *issuer, r *http.Request) answer {
	from, claims, _ := s.verify(r.PostFormValue("token"))
	if from != at {
		return answer{http.StatusOK, object{"active": false}}
	}
	claims["active"], claims["token_type"] = true, "Bearer"
	return answer{http.StatusOK, claims}
}

func (s *Server) userinfo(at *issuer, r *http.Request) answer {
	_, token, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	from, claims, _ := s.verify(token)
	if from != at {
		return failure(http.StatusUnauthorized, "invalid_token", "send a live access token of this issuer's as a bearer token")
	}
	user := profile(claims)
	user["sub"] = claims["sub"]
	return answer{http.StatusOK, user}
}
