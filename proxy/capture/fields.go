package capture

import (
	"bytes"
	"encoding/json"
	"maps"
	"slices"
	"strconv"
	"time"

	"github.com/tidwall/gjson"
)

// A field is one key of a JSON object, with the way to write it and to read it.
// encoding/json would cost several times as much, rewrite the bodies and replace
// bytes that are not UTF-8.
type field[T any] struct {
	name string
	// write writes the key and its value, or nothing for a zero value.
	write func(*encoder, *T)
	// read reports whether the value was of the right type.
	read func(*decoder, *T, gjson.Result) bool
}

type fields[T any] []field[T]

func (fs fields[T]) write(enc *encoder, v *T) {
	enc.buf = append(enc.buf, '{')
	for i := range fs {
		fs[i].write(enc, v)
	}
	enc.buf = append(enc.buf, '}')
}

// read ignores unknown keys, which a later version may add.
func (fs fields[T]) read(dec *decoder, v *T, obj gjson.Result) bool {
	ok, next := obj.IsObject(), 0
	obj.ForEach(func(key, value gjson.Result) bool {
		// Keys come in the table's order unless another tool has rewritten the line.
		for i, n := next, 0; n < len(fs); i, n = i+1, n+1 {
			if i == len(fs) {
				i = 0
			}
			if fs[i].name == key.Str {
				next = i + 1
				ok = ok && fs[i].read(dec, v, value)
				break
			}
		}
		return ok
	})
	return ok
}

// plain builds a field from its type's zero test, writer and reader.
func plain[T any, V comparable](name string, at func(*T) *V, write func([]byte, V) []byte, read func(gjson.Result) (V, bool)) field[T] {
	return field[T]{
		name: name,
		write: func(enc *encoder, v *T) {
			var zero V
			if value := *at(v); value != zero {
				enc.key(name)
				enc.buf = write(enc.buf, value)
			}
		},
		read: func(_ *decoder, v *T, value gjson.Result) (ok bool) {
			*at(v), ok = read(value)
			return ok
		},
	}
}

func text[T any, S ~string](name string, at func(*T) *S) field[T] {
	return plain(name, at,
		func(b []byte, s S) []byte { return appendString(b, string(s)) },
		func(r gjson.Result) (S, bool) { return S(readString(r)), r.Type == gjson.String })
}

func unsigned[T any](name string, at func(*T) *uint64) field[T] {
	return plain(name, at,
		func(b []byte, n uint64) []byte { return strconv.AppendUint(b, n, 10) },
		func(r gjson.Result) (uint64, bool) {
			n, err := strconv.ParseUint(r.Raw, 10, 64)
			return n, err == nil
		})
}

func signed[T any, N int | int64](name string, at func(*T) *N) field[T] {
	return plain(name, at,
		func(b []byte, n N) []byte { return strconv.AppendInt(b, int64(n), 10) },
		func(r gjson.Result) (N, bool) {
			n, err := strconv.ParseInt(r.Raw, 10, 64)
			return N(n), err == nil
		})
}

func flag[T any](name string, at func(*T) *bool) field[T] {
	return plain(name, at, strconv.AppendBool,
		func(r gjson.Result) (bool, bool) { return r.Type == gjson.True, r.IsBool() })
}

func instant[T any](name string, at func(*T) *time.Time) field[T] {
	return plain(name, at,
		func(b []byte, t time.Time) []byte {
			return append(t.AppendFormat(append(b, '"'), time.RFC3339Nano), '"')
		},
		func(r gjson.Result) (time.Time, bool) {
			t, err := time.Parse(time.RFC3339Nano, r.Str)
			return t, err == nil
		})
}

// list builds a field that holds an array. An empty one stays apart from none.
func list[T, V any](name string, at func(*T) *[]V, write func(*encoder, V), read func(*decoder, gjson.Result) (V, bool)) field[T] {
	return field[T]{
		name: name,
		write: func(enc *encoder, v *T) {
			items := *at(v)
			if items == nil {
				return
			}
			enc.key(name)
			enc.buf = append(enc.buf, '[')
			for _, item := range items {
				enc.comma()
				write(enc, item)
			}
			enc.buf = append(enc.buf, ']')
		},
		read: func(dec *decoder, v *T, array gjson.Result) bool {
			items, ok := []V{}, array.IsArray()
			array.ForEach(func(_, value gjson.Result) bool {
				item, good := read(dec, value)
				items, ok = append(items, item), ok && good
				return ok
			})
			*at(v) = items
			return ok
		},
	}
}

func texts[T any](name string, at func(*T) *[]string) field[T] {
	return list(name, at,
		func(enc *encoder, s string) { enc.buf = appendString(enc.buf, s) },
		func(_ *decoder, r gjson.Result) (string, bool) { return readString(r), r.Type == gjson.String })
}

func references[T any](name string, at func(*T) *[]*credential) field[T] {
	return list(name, at, (*encoder).reference, (*decoder).reference)
}

func reference[T any](name string, at func(*T) **credential) field[T] {
	return field[T]{
		name: name,
		write: func(enc *encoder, v *T) {
			if c := *at(v); c != nil {
				enc.key(name)
				enc.reference(c)
			}
		},
		read: func(dec *decoder, v *T, value gjson.Result) (ok bool) {
			*at(v), ok = dec.reference(value)
			return ok
		},
	}
}

func textMap[T any](name string, at func(*T) *map[string]string) field[T] {
	return field[T]{
		name: name,
		write: func(enc *encoder, v *T) {
			m := *at(v)
			if m == nil {
				return
			}
			enc.key(name)
			enc.buf = append(enc.buf, '{')
			enc.keys = slices.AppendSeq(enc.keys[:0], maps.Keys(m))
			slices.Sort(enc.keys)
			for _, k := range enc.keys {
				enc.comma()
				enc.buf = appendString(append(appendString(enc.buf, k), ':'), m[k])
			}
			enc.buf = append(enc.buf, '}')
		},
		read: func(_ *decoder, v *T, obj gjson.Result) bool {
			m, ok := map[string]string{}, obj.IsObject()
			obj.ForEach(func(key, value gjson.Result) bool {
				m[readString(key)], ok = readString(value), ok && value.Type == gjson.String
				return ok
			})
			*at(v) = m
			return ok
		},
	}
}

func object[T, V any](name string, fs fields[V], at func(*T) **V) field[T] {
	return field[T]{
		name: name,
		write: func(enc *encoder, v *T) {
			if inner := *at(v); inner != nil {
				enc.key(name)
				fs.write(enc, inner)
			}
		},
		read: func(dec *decoder, v *T, value gjson.Result) bool {
			*at(v) = new(V)
			return fs.read(dec, *at(v), value)
		},
	}
}

// rawJSON embeds JSON byte for byte, so duplicate keys and escapes survive.
func rawJSON[T any](name string, at func(*T) *json.RawMessage) field[T] {
	return field[T]{
		name: name,
		write: func(enc *encoder, v *T) {
			if raw := *at(v); embeddable(raw) {
				enc.key(name)
				enc.buf = append(enc.buf, raw...)
			}
		},
		read: func(_ *decoder, v *T, value gjson.Result) bool {
			*at(v) = json.RawMessage(value.Raw)
			return true
		},
	}
}

// quotedJSON writes as a string the JSON that rawJSON cannot embed.
func quotedJSON[T any](name string, at func(*T) *json.RawMessage) field[T] {
	return field[T]{
		name: name,
		write: func(enc *encoder, v *T) {
			if raw := *at(v); len(raw) > 0 && !embeddable(raw) {
				enc.key(name)
				enc.buf = appendString(enc.buf, string(raw))
			}
		},
		read: func(_ *decoder, v *T, value gjson.Result) bool {
			*at(v) = json.RawMessage(readString(value))
			return value.Type == gjson.String && valid(*at(v))
		},
	}
}

// embeddable reports whether raw would come back unchanged from within a line.
func embeddable(raw []byte) bool {
	return len(raw) > 0 && raw[0] > ' ' && raw[len(raw)-1] > ' ' &&
		bytes.IndexByte(raw, '\n') < 0 && bytes.IndexByte(raw, '\r') < 0
}
