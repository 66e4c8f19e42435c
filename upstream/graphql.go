package upstream

import (
	"cmp"
	"net/http"
	"slices"
	"strings"

	"github.com/vektah/gqlparser/v2/ast"
	"github.com/vektah/gqlparser/v2/parser"
)

const maxQueryTokens = 1 << 15

// graphQL returns the data for a GraphQL post, or nil if the call is none. With
// no schema at hand, it has the fields that were asked for, with types by convention.
func graphQL(r *http.Request, c call) object {
	if r.Method != http.MethodPost {
		return nil
	}
	sent := fieldsOf(r, c.body)
	query, _ := sent["query"].(string)
	if strings.HasPrefix(r.Header.Get("Content-Type"), "application/graphql") && sent == nil {
		query = string(c.body)
	}
	document, err := parser.ParseQueryWithTokenLimit(&ast.Source{Input: query}, maxQueryTokens)
	if err != nil || len(document.Operations) == 0 {
		return nil
	}
	name, _ := sent["operationName"].(string)
	g := selector{document: document, text: c.holder.text(), room: maxSample}
	return g.fill(object{}, cmp.Or(document.Operations.ForName(name), document.Operations[0]).SelectionSet)
}

type selector struct {
	document *ast.QueryDocument
	text     string
	// room ends fragments that spread each other.
	room int
}

func (g *selector) fill(into object, selections ast.SelectionSet) object {
	spread := func(typeName string, inner ast.SelectionSet) {
		if _, asked := into["__typename"]; asked && typeName != "" {
			into["__typename"] = typeName
		}
		g.fill(into, inner)
	}
	for _, selection := range selections {
		if g.room--; g.room < 0 {
			break
		}
		switch s := selection.(type) {
		case *ast.Field:
			if earlier, ok := into[s.Alias].(object); ok {
				g.fill(earlier, s.SelectionSet)
			} else {
				into[s.Alias] = g.value(s)
			}
		case *ast.InlineFragment:
			spread(s.TypeCondition, s.SelectionSet)
		case *ast.FragmentSpread:
			if fragment := g.document.Fragments.ForName(s.Name); fragment != nil {
				spread(fragment.TypeCondition, fragment.SelectionSet)
			}
		}
	}
	return into
}

func (g *selector) value(field *ast.Field) any {
	name := field.Name
	if strings.HasSuffix(strings.ToLower(name), "errors") {
		return []any{}
	}
	if len(field.SelectionSet) > 0 {
		inner := g.fill(object{}, field.SelectionSet)
		isPage := inner["nodes"] != nil || inner["edges"] != nil || inner["items"] != nil || inner["pageInfo"] != nil
		if strings.HasSuffix(name, "s") && !strings.HasSuffix(name, "ss") && !strings.HasSuffix(name, "us") && !isPage {
			return []any{inner}
		}
		return inner
	}
	switch {
	case strings.HasPrefix(name, "has") && name != "hash", len(name) > 2 && name[:2] == "is" && name[2] < 'a':
		return false
	case slices.Contains([]string{"success", "ok"}, name):
		return true
	case name == "number" || name == "count" || strings.HasSuffix(name, "Count"):
		return sampleNumber
	case strings.HasSuffix(name, "At"):
		return formats["date-time"]
	}
	return g.text
}
