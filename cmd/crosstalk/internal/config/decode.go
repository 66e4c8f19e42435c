package config

import (
	"fmt"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/crosstalk/crosstalk/internal/spelling"
)

// decoder fills structs from a tree by their yaml tags. It stands in for the
// YAML library's own decoder so that every mistake has its line and key path,
// and a mapping keeps its order.
type decoder struct {
	// lines gives the line of every key path that was decoded.
	lines map[string]int
}

var (
	durationType = reflect.TypeFor[time.Duration]()
	programType  = reflect.TypeFor[Program]()
)

func (d *decoder) decode(n *node, into reflect.Value, path string) *mistake {
	switch {
	case into.Kind() == reflect.Pointer:
		// A key with nothing under it, such as "login:", still switches that on.
		into.Set(reflect.New(into.Type().Elem()))
		return d.decode(n, into.Elem(), path)
	case n.shape == null:
		return nil
	case into.Type() == programType && n.shape == scalar:
		into.Set(reflect.ValueOf(Program{Line: n.text}))
		return nil
	case into.Type() == programType:
		return d.decode(n, into.FieldByName("Args"), path)
	}
	switch into.Kind() {
	case reflect.Interface:
		into.Set(reflect.ValueOf(n.plain()))
		return nil
	case reflect.Struct:
		return d.decodeStruct(n, into, path)
	case reflect.Map:
		into.Set(reflect.MakeMap(into.Type()))
		return d.decodeEntries(n, into.Type().Elem(), path, func(key string, value reflect.Value) {
			into.SetMapIndex(reflect.ValueOf(key), value)
		})
	case reflect.Slice:
		if isNamed(into.Type().Elem()) {
			return d.decodeEntries(n, into.Type().Elem(), path, func(key string, value reflect.Value) {
				value.Field(0).SetString(key)
				into.Set(reflect.Append(into, value))
			})
		}
		return d.decodeList(n, into, path)
	}
	return decodeScalar(n, into, path)
}

// isNamed reports whether values of t are written as a mapping from their
// names, which their first field receives.
func isNamed(t reflect.Type) bool {
	return t.Kind() == reflect.Struct && t.NumField() > 0 && t.Field(0).Tag.Get("yaml") == ",key"
}

// keysOf returns the keys of a struct in order, and the field behind each.
func keysOf(t reflect.Type) ([]string, map[string]reflect.StructField) {
	var keys []string
	fields := map[string]reflect.StructField{}
	for _, field := range reflect.VisibleFields(t) {
		if key, _, _ := strings.Cut(field.Tag.Get("yaml"), ","); key != "" && key != "-" {
			keys = append(keys, key)
			fields[key] = field
		}
	}
	return keys, fields
}

func (d *decoder) decodeStruct(n *node, into reflect.Value, path string) *mistake {
	keys, fields := keysOf(into.Type())
	if n.shape != mapping {
		return wrongShape(n, path, "keys with values").hint("write key: value, with a space after the colon; the keys here are " + strings.Join(keys, ", "))
	}
	for _, e := range n.entries {
		field, ok := fields[e.key]
		if !ok {
			return unknownKey(e, path, keys)
		}
		inner := join(path, e.key)
		d.lines[inner] = e.line
		if bad := d.decode(e.value, into.FieldByIndex(field.Index), inner); bad != nil {
			return bad
		}
	}
	return nil
}

func unknownKey(e entry, path string, keys []string) *mistake {
	where := ""
	if path != "" {
		where = " in " + path
	}
	// In {token:abc} the whole text is the key, and its end may be a secret.
	key, _, glued := strings.Cut(e.key, ":")
	bad := mistakef(e.line, "unknown key %.40q%s", key, where)
	nearest, likely := spelling.Nearest(key, keys)
	topLevel, _ := keysOf(reflect.TypeFor[Config]())
	switch {
	case oddSpace.MatchString(e.key):
		return mistakef(e.line, "there is a no-break space in or before a key").hint(retypeSpaces)
	case glued && slices.Contains(keys, key):
		return mistakef(e.line, "there is no space after %q%s", key+":", where).hint("write key: value, with a space after the colon")
	case key == "token" && slices.Contains(keys, "token_env"):
		return bad.hint(`a token does not belong in this file; use "token_env", "token_file" or "token_command"`)
	case slices.Contains(topLevel, key):
		return bad.hint(fmt.Sprintf("%q is a top-level key, so check its indentation; the nearest key here is %q", key, nearest))
	case likely:
		return bad.hint(fmt.Sprintf("did you mean %q?", nearest))
	}
	return bad.hint(fmt.Sprintf("the nearest key is %q; the keys here are %s", nearest, strings.Join(keys, ", ")))
}

func (d *decoder) decodeEntries(n *node, elem reflect.Type, path string, add func(string, reflect.Value)) *mistake {
	if n.shape != mapping {
		return wrongShape(n, path, "names with values").hint("write each as name: value, with no dash before it")
	}
	for _, e := range n.entries {
		inner := join(path, e.key)
		d.lines[inner] = e.line
		value := reflect.New(elem).Elem()
		if bad := d.decode(e.value, value, inner); bad != nil {
			return bad
		}
		add(e.key, value)
	}
	return nil
}

func (d *decoder) decodeList(n *node, into reflect.Value, path string) *mistake {
	items := n.items
	if n.shape == scalar && into.Type().Elem().Kind() == reflect.String && !strings.ContainsAny(n.text, " ,") {
		items = []*node{n}
	} else if n.shape != list {
		return wrongShape(n, path, "a list").hint("write [one, two], or each item on its own line after a dash")
	}
	into.Set(reflect.MakeSlice(into.Type(), len(items), len(items)))
	for i, item := range items {
		inner := fmt.Sprintf("%s[%d]", path, i)
		d.lines[inner] = item.line
		if item.shape == null {
			return mistakef(item.line, "%s is empty", inner).hint("fill it in, or remove it")
		}
		if bad := d.decode(item, into.Index(i), inner); bad != nil {
			return bad
		}
	}
	return nil
}

func decodeScalar(n *node, into reflect.Value, path string) *mistake {
	if n.shape != scalar {
		return wrongShape(n, path, "a single value").hint("put quotes around text that holds a brace, a bracket, or a colon and a space")
	}
	switch {
	case into.Type() == durationType:
		duration, err := time.ParseDuration(n.text)
		if err != nil || duration < 0 {
			return mistakef(n.line, "%s must be a length of time", path).hint("give a number with its unit, as in 500ms, 30s or 2h")
		}
		into.SetInt(int64(duration))
	case into.CanInt():
		number, err := strconv.ParseInt(n.text, 10, into.Type().Bits())
		if err != nil {
			return mistakef(n.line, "%s must be a whole number", path).hint("write it in digits alone")
		}
		into.SetInt(number)
	case into.Kind() == reflect.Bool:
		truth, err := strconv.ParseBool(n.text)
		if err != nil {
			return mistakef(n.line, "%s must be true or false", path).hint("write one of those two words")
		}
		into.SetBool(truth)
	default:
		into.SetString(n.text)
	}
	return nil
}

func wrongShape(n *node, path, want string) *mistake {
	if path == "" {
		path = "the config"
	}
	got := map[shape]string{scalar: "a single value", list: "a list", mapping: "keys with values"}[n.shape]
	return mistakef(n.line, "%s must be %s, not %s", path, want, got)
}

func join(path, key string) string {
	if path == "" {
		return key
	}
	return path + "." + key
}
