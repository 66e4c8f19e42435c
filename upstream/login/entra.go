package login

import (
	"net/url"
	"slices"
	"strings"
)

// graph is whom Entra takes a scope to be for if it names nobody.
const graph = "https://graph.microsoft.com"

// requested returns the audience and the scope that a token request asks for.
// Scope is nil only if the request names none.
//
// Entra's clients name the API inside each scope, as in api://orders/Orders.Read,
// and its tokens have the two apart. The scope .default stands for whatever an
// administrator agreed to, which is nothing that a test could know.
func requested(form url.Values) (audience, scope []string) {
	audience, asked := targets(form), scopes(form)
	onBehalf := form.Get("requested_token_use") == "on_behalf_of"
	if len(asked) > 0 {
		scope = []string{}
	}
	named := len(audience) > 0
	for _, name := range asked {
		api, at := "", strings.LastIndexByte(name, '/')
		switch {
		case name == "offline_access": // it asks for a refresh token, and is in no access token
			continue
		case named || slices.Contains(loginScopes, name):
		case at > 0 && !strings.HasSuffix(name[:at], ":/") && (onBehalf || strings.HasPrefix(name, "api://") || name[at:] == "/.default"):
			api, name = name[:at], name[at+1:]
		case onBehalf:
			api = graph
		}
		if api != "" && !slices.Contains(audience, api) {
			audience = append(audience, api)
		}
		if api == "" || name != ".default" {
			scope = append(scope, name)
		}
	}
	return audience, scope
}
