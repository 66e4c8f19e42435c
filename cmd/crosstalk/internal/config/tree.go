package config

import (
	"encoding/json"
	"errors"
	"io"
	"regexp"
	"slices"
	"sort"
	"strings"

	"go.yaml.in/yaml/v3"
)

// The limits of a config file.
const (
	maxSize  = 256 << 10
	maxDepth = 64
	// maxValues counts an alias as everything that it stands for.
	maxValues = 100_000
)

type shape int

const (
	null shape = iota
	scalar
	list
	mapping
)

// node is a YAML value with its aliases and merges resolved. A scalar keeps the
// text that was typed, so that a subject 007 or a fingerprint 12e345678901 is
// never taken for a number.
type node struct {
	shape shape
	line  int
	text  string
	// value is what a scalar is in JSON.
	value   any
	items   []*node
	entries []entry
}

type entry struct {
	key   string
	line  int
	value *node
}

// parseTree reads one YAML document. Its errors never quote the file, which may
// hold a secret.
func parseTree(text string) (*node, *mistake) {
	docs, err := documents(text)
	if err != nil {
		return nil, syntaxMistake(err, text)
	}
	root, b := &node{line: 1}, &builder{}
	for _, doc := range docs {
		n, bad := b.build(doc, 0)
		switch {
		case bad != nil:
			return nil, bad
		case n.shape == null:
		case root.shape != null:
			return nil, mistakef(n.line, "a second YAML document starts here").hint("remove the --- line before it")
		default:
			root = n
		}
	}
	return root, nil
}

func documents(text string) ([]*yaml.Node, error) {
	var docs []*yaml.Node
	for decoder := yaml.NewDecoder(strings.NewReader(text)); ; {
		var doc yaml.Node
		if err := decoder.Decode(&doc); errors.Is(err, io.EOF) {
			return docs, nil
		} else if err != nil {
			return nil, err
		}
		docs = append(docs, doc.Content...)
	}
}

var (
	libraryPrefix = regexp.MustCompile(`^yaml: (line \d+: )?`)
	oddSpace      = regexp.MustCompile(`^[^#"']*[\x{a0}\x{202f}\x{3000}]`)
	barePattern   = regexp.MustCompile(`[:\[,-]\s*\*`)
)

const (
	quoteTemplates = `put quotes around a value that holds a placeholder, as in "{{marker}}"`
	retypeSpaces   = "retype the spaces on this line; copying from a web page or a chat brings these in"
)

func syntaxMistake(err error, text string) *mistake {
	problem := func(err error) string { return libraryPrefix.ReplaceAllString(err.Error(), "") }
	// The library names the line on which the enclosing block starts, or none. The
	// shortest start of the file that fails in the same way ends at the fault.
	lines := strings.SplitAfter(text, "\n")
	at := sort.Search(len(lines)-1, func(i int) bool {
		_, partial := documents(strings.Join(lines[:i+1], ""))
		return partial != nil && problem(partial) == problem(err)
	})
	bad, source := mistakef(at+1, "this is not valid YAML: %s", problem(err)), lines[at]
	// A line that lacks its ": " shows only when the next key is met.
	odd := slices.IndexFunc(lines[:at+1], oddSpace.MatchString)
	switch {
	case strings.Contains(bad.message, "max depth"):
		return tooDeep(bad.line)
	case odd >= 0:
		return mistakef(odd+1, "there is a no-break space where YAML needs a plain one").hint(retypeSpaces)
	case strings.HasPrefix(source, "```"):
		return mistakef(bad.line, "this line is a Markdown code fence").hint("remove the ``` lines that were copied with the config")
	case strings.Contains(bad.message, "unknown anchor"), barePattern.MatchString(source):
		return mistakef(bad.line, "a value that starts with * is an alias, and no anchor above has its name").hint("if it is a pattern, put quotes around it")
	case strings.HasPrefix(strings.TrimLeft(source, " "), "\t"):
		return bad.hint("indent with spaces, not tabs")
	case strings.Contains(bad.message, "escape"), strings.Contains(bad.message, "hexdecimal"):
		return bad.hint(`put single quotes around a value with a backslash, as in 'C:\tokens\alice'`)
	case strings.Contains(bad.message, "expected ','"):
		return bad.hint("close every bracket, and " + quoteTemplates)
	}
	return bad.hint("check the indentation, brackets and quotes on this line and the one before")
}

func tooDeep(line int) *mistake {
	return mistakef(line, "values are nested deeper than the limit of %d", maxDepth).hint("look for a bracket that is never closed, or an alias inside its own anchor")
}

type builder struct {
	values int
}

func (b *builder) build(from *yaml.Node, depth int) (*node, *mistake) {
	n := &node{line: from.Line}
	if b.values++; b.values > maxValues {
		return nil, mistakef(n.line, "with its aliases expanded, the file holds more than the limit of %d values", maxValues).hint("use fewer aliases inside one another")
	}
	if depth > maxDepth {
		return nil, tooDeep(n.line)
	}
	if from.Style&yaml.TaggedStyle != 0 && from.Tag != "!!str" {
		return nil, mistakef(n.line, "YAML tags are not supported").hint("put quotes around a value that starts with !")
	}
	switch from.Kind {
	case yaml.AliasNode:
		return b.build(from.Alias, depth)
	case yaml.MappingNode:
		n.shape = mapping
		return n, b.buildEntries(n, from.Content, depth+1)
	case yaml.SequenceNode:
		n.shape = list
		for _, item := range from.Content {
			value, bad := b.build(item, depth+1)
			if bad != nil {
				return nil, bad
			}
			n.items = append(n.items, value)
		}
	default:
		// Long text counts for more, or an alias of it would be a way round the limit.
		b.values += len(from.Value) / 64
		n.shape, n.text, n.value = scalar, from.Value, from.Value
		switch tag := from.ShortTag(); {
		case tag == "!!null":
			n.shape, n.value = null, nil
		case tag == "!!bool":
			n.value = strings.EqualFold(n.text, "true")
		case (tag == "!!int" || tag == "!!float") && json.Valid([]byte(n.text)):
			n.value = json.Number(n.text)
		}
	}
	return n, nil
}

func (b *builder) buildEntries(n *node, pairs []*yaml.Node, depth int) *mistake {
	var merged []*node
	have := map[string]int{}
	for i := 0; i+1 < len(pairs); i += 2 {
		key, bad := b.build(pairs[i], depth)
		if bad != nil {
			return bad
		}
		value, bad := b.build(pairs[i+1], depth)
		if bad != nil {
			return bad
		}
		switch isMerge := pairs[i].ShortTag() == "!!merge"; {
		case isMerge && value.shape == list:
			merged = append(merged, value.items...)
		case isMerge:
			merged = append(merged, value)
		case key.shape != scalar:
			return mistakef(n.line, "a key must be plain text").hint(quoteTemplates)
		case have[key.text] > 0:
			return mistakef(key.line, "the key %.40q is also on line %d", key.text, have[key.text]).hint("keep one of the two, or join what is under them")
		default:
			have[key.text] = key.line
			n.entries = append(n.entries, entry{key.text, key.line, value})
		}
	}
	for _, m := range merged {
		if m.shape != mapping {
			return mistakef(m.line, "<< can only merge keys with their values").hint("give it an alias of a mapping, as in <<: *defaults")
		}
		for _, e := range m.entries {
			if have[e.key] == 0 {
				have[e.key] = e.line
				n.entries = append(n.entries, e)
			}
		}
	}
	return nil
}

// plain returns the node as the value that encoding/json would write for it.
func (n *node) plain() any {
	switch n.shape {
	case list:
		items := make([]any, len(n.items))
		for i, item := range n.items {
			items[i] = item.plain()
		}
		return items
	case mapping:
		entries := make(map[string]any, len(n.entries))
		for _, e := range n.entries {
			entries[e.key] = e.value.plain()
		}
		return entries
	}
	return n.value
}
