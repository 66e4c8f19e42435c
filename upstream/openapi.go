package upstream

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/getkin/kin-openapi/openapi3"

	"github.com/crosstalk/crosstalk/internal/wire"
)

// OpenAPI is an API's own description, from which an upstream makes up its replies.
type OpenAPI struct {
	// paths has those with the fewest parameters first.
	paths []apiPath
	// bases holds the paths of its servers, each as a regular expression.
	bases []*regexp.Regexp
}

type apiPath struct {
	*openapi3.PathItem
	template string
	// end matches the paths that end in it.
	end *regexp.Regexp
}

var (
	errRemote   = errors.New("remote reference")
	lineInError = regexp.MustCompile(`(?:line |\bL)(\d+)`)
	reference   = regexp.MustCompile(`\$ref["']?\s*:\s*["']?([^"'\s,}]+)`)
)

// LoadOpenAPI reads an OpenAPI 3.0 or 3.1 file, in YAML or JSON. A $ref may lead to
// another file, and never to a URL. An error starts with the file and line.
func LoadOpenAPI(path string) (*OpenAPI, error) {
	// texts holds the files that have been read, in which an error's line is looked up.
	texts, last := map[string]string{}, path
	loader := openapi3.NewLoader()
	loader.IncludeOrigin = true
	loader.ReadFromURIFunc = func(_ *openapi3.Loader, from *url.URL) ([]byte, error) {
		if from.Host != "" || from.Scheme != "" && from.Scheme != "file" {
			return nil, fmt.Errorf("%w %s", errRemote, from)
		}
		name := filepath.FromSlash(from.Path)
		if info, err := os.Stat(name); err == nil && !info.Mode().IsRegular() {
			return nil, &fs.PathError{Op: "read", Path: name, Err: errors.New("it is not a file")}
		}
		raw, err := os.ReadFile(name)
		if err == nil {
			raw = wire.Text(raw)
			texts[name], last = string(raw), name
		}
		return raw, err
	}
	doc, err := loader.LoadFromFile(filepath.ToSlash(path))
	text, read := texts[path]
	lineOf := func(key string) int {
		if found := regexp.MustCompile(`(?m)(^|[{,]\s*)["']?` + key + `["']?\s*:`).FindStringIndex(text); found != nil {
			return lineAt(text, found[1])
		}
		return 0
	}
	at := func(key string) string { return fmt.Sprintf("%s:%d", path, max(1, lineOf(key))) }
	switch {
	case !read:
		return nil, fmt.Errorf("%w\nhint: give the path of a file on this machine, relative to the config; nothing is downloaded", err)
	case lineOf("swagger") > 0 && lineOf("openapi") == 0:
		return nil, fmt.Errorf("%s: this is Swagger 2.0, not OpenAPI 3.0 or 3.1\nhint: convert it, as with swagger2openapi", at("swagger"))
	case err != nil:
		return nil, explainLoad(err, texts, last)
	case !strings.HasPrefix(doc.OpenAPI, "3."):
		return nil, fmt.Errorf("%s: it does not say that it is OpenAPI 3.0 or 3.1\nhint: give the API's description, which starts with a line such as openapi: 3.1.0", at("openapi"))
	case doc.Paths.Len() == 0:
		return nil, fmt.Errorf("%s: it describes no route\nhint: list them under paths, or use replies", at("paths"))
	}
	if err := doc.WalkSchemas(func(_ string, ref *openapi3.SchemaRef) error { return checkType(ref.Value, path) }); err != nil {
		return nil, err
	}
	api := &OpenAPI{bases: []*regexp.Regexp{regexp.MustCompile("^$")}}
	for _, server := range doc.Servers {
		if base, err := cmp.Or(server, &openapi3.Server{}).BasePath(); err == nil {
			api.bases = append(api.bases, regexp.MustCompile("^"+expression(strings.TrimSuffix(base, "/"))+"$"))
		}
	}
	for _, template := range doc.Paths.InMatchingOrder() {
		if !strings.HasPrefix(template, "/") {
			return nil, fmt.Errorf("%s: the path %.60q does not start with a slash\nhint: write it as in /users/{id}", at(`\s*`+regexp.QuoteMeta(template)), template)
		}
		if item, trimmed := doc.Paths.Value(template), strings.TrimSuffix(template, "/"); item != nil {
			api.paths = append(api.paths, apiPath{item, trimmed, regexp.MustCompile(expression(trimmed) + "$")})
		}
	}
	return api, nil
}

// checkType is all the validation that is done. Few real descriptions are wholly
// valid, and no other mistake would quietly give a reply another shape.
func checkType(schema *openapi3.Schema, path string) error {
	types := []string{"object", "array", "string", "integer", "number", "boolean", "null"}
	for _, name := range schema.Type.Slice() {
		if !slices.Contains(types, name) && name != "file" { // a leftover of Swagger 2.0
			at := cmp.Or(schema.Origin, &openapi3.Origin{}).Fields.Get("type")
			return fmt.Errorf("%s:%d: %.40q is not a type\nhint: use one of %s", cmp.Or(at.File, path), max(1, at.Line), name, strings.Join(types, ", "))
		}
	}
	return nil
}

func lineAt(text string, offset int) int { return 1 + strings.Count(text[:offset], "\n") }

// explainLoad gives the library's error a place: the $ref that it quotes, or else the line that it names.
func explainLoad(err error, texts map[string]string, last string) error {
	cause := strings.Join(strings.Fields(err.Error()), " ")
	for _, name := range slices.Sorted(maps.Keys(texts)) {
		for _, found := range reference.FindAllStringSubmatchIndex(texts[name], -1) {
			ref, line := texts[name][found[2]:found[3]], lineAt(texts[name], found[0])
			file, _, _ := strings.Cut(ref, "#")
			switch {
			case errors.Is(err, errRemote) && strings.Contains(file, "//") && strings.Contains(cause, file):
				return fmt.Errorf("%s:%d: this $ref leads to a URL, and nothing is downloaded\nhint: save that file beside this one, and refer to it by its name", name, line)
			case strings.Contains(cause, strconv.Quote(ref)) || file != "" && errors.Is(err, fs.ErrNotExist) && strings.Contains(cause, filepath.Base(file)):
				return fmt.Errorf("%s:%d: the $ref %.100q leads nowhere\nhint: correct it, or add what it names", name, line, ref)
			}
		}
	}
	line := "1"
	if _, after, ok := strings.Cut(cause, "yaml error: "); ok {
		cause = strings.TrimPrefix(after, "yaml: ")
	}
	if found := lineInError.FindAllStringSubmatch(cause, 2); found != nil {
		line = found[0][1]
	}
	return fmt.Errorf("%s:%s: it is not valid OpenAPI: %.200s\nhint: look there for a tab, a no-break space, a code fence or a comment in JSON; or export the description again", last, line, cause)
}

// find returns the path that a call is for. One under a server's own base comes
// first, but the server under test may have been given any other.
func (api *OpenAPI) find(method, path string) (best *apiPath) {
	for i := range api.paths {
		p := &api.paths[i]
		at := p.end.FindStringIndex(path)
		switch {
		case at == nil || p.Operations()[method] == nil:
		case slices.ContainsFunc(api.bases, func(base *regexp.Regexp) bool { return base.MatchString(path[:at[0]]) }):
			return p
		case p.template != "" && !strings.HasPrefix(p.template, "/{") && (best == nil || strings.Count(p.template, "/") > strings.Count(best.template, "/")):
			best = p
		}
	}
	return best
}

// parameterAtEnd returns the name of the parameter that is a template's last segment, or "".
func parameterAtEnd(template string) string {
	last := template[strings.LastIndexByte(template, '/')+1:]
	if strings.HasPrefix(last, "{") && strings.HasSuffix(last, "}") {
		return last[1 : len(last)-1]
	}
	return ""
}

// answer makes up the first successful reply that is described for a call; nil if the route is not.
func (api *OpenAPI) answer(r *http.Request, h holder) *answer {
	p := api.find(r.Method, pathOf(r))
	if p == nil {
		return nil
	}
	a := &answer{status: http.StatusOK, header: http.Header{}}
	responses := p.Operations()[r.Method].Responses.Map()
	codes := slices.DeleteFunc(slices.Sorted(maps.Keys(responses)), func(code string) bool { return !strings.HasPrefix(code, "2") })
	code := append(codes, "default")[0]
	if status, err := strconv.Atoi(code); err == nil && status/100 == 2 {
		a.status = status
	}
	for _, item := range api.paths {
		if name := parameterAtEnd(item.template); name != "" && parent(item.template) == p.template {
			a.idName = name
		}
	}
	a.makes = a.idName != "" || a.status == http.StatusCreated || r.Method == http.MethodPut && parameterAtEnd(p.template) != ""
	if responses[code] == nil || responses[code].Value == nil {
		return a
	}
	s, response := sampler{text: h.text(), room: maxSample}, responses[code].Value
	for name, header := range response.Headers {
		if header == nil || header.Value == nil {
			continue
		}
		if strings.EqualFold(name, "Set-Cookie") {
			a.header.Set(name, "session="+h.text()+"; Path=/")
		} else if header.Value.Required && !strings.HasPrefix(strings.ToLower(name), "content-") {
			a.header.Set(name, fmt.Sprint(s.value(name, header.Value.Schema)))
		}
	}
	kinds := slices.Sorted(maps.Keys(response.Content))
	if i := slices.IndexFunc(kinds, func(kind string) bool { return strings.Contains(kind, "json") || kind == "*/*" }); i >= 0 {
		a.json = s.body(response.Content[kinds[i]])
		if !strings.Contains(kinds[i], "*") {
			a.header.Set("Content-Type", kinds[i])
		}
		answerFor(a.json, parameterAtEnd(p.template), pathOf(r))
	} else if len(kinds) > 0 {
		a.text = h.text()
		a.header.Set("Content-Type", strings.ReplaceAll(cmp.Or(kinds[0], "text/plain"), "*", "plain"))
	}
	return a
}

// answerFor gives a made-up thing the id that was asked for.
func answerFor(body any, parameter, path string) {
	members, _ := body.(object)
	id := path[strings.LastIndexByte(path, '/')+1:]
	for _, name := range []string{parameter, "id"} {
		_, isText := members[name].(string)
		if number, err := strconv.ParseInt(id, 10, 64); parameter != "" && members[name] != nil && (isText || err == nil) {
			if members[name] = number; isText {
				members[name] = id
			}
			return
		}
	}
}
