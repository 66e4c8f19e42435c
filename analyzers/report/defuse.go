package report

import (
	"fmt"
	"reflect"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf16"
	"unicode/utf8"
)

// maxText bounds every string of a report, in characters. A server chooses how
// long its URIs and names are.
const maxText = 2000

// defuse returns a copy of v in which every string is short, on one line and
// wholly visible. Each form starts with it and then adds only its own quoting.
func defuse[T any](v T) T {
	return mapStrings(v, func(s string) string { return visible(clip(s, maxText)) })
}

// mapStrings returns a deep copy of v with f applied to every string. It uses
// reflection so that a field added to the result cannot be forgotten.
func mapStrings[T any](v T, f func(string) string) T {
	rewrite(reflect.ValueOf(&v).Elem(), f)
	return v
}

// rewrite changes v in place, copying whatever v shares before it changes that.
func rewrite(v reflect.Value, f func(string) string) {
	switch v.Kind() {
	case reflect.String:
		v.SetString(f(v.String()))
	case reflect.Struct:
		for i := range v.NumField() {
			if v.Field(i).CanSet() {
				rewrite(v.Field(i), f)
			}
		}
	case reflect.Pointer:
		if !v.IsNil() {
			v.Set(rewritten(v.Elem(), f).Addr())
		}
	case reflect.Slice:
		if v.Len() > 0 {
			v.Set(reflect.AppendSlice(reflect.MakeSlice(v.Type(), 0, v.Len()), v))
			for i := range v.Len() {
				rewrite(v.Index(i), f)
			}
		}
	case reflect.Map:
		if v.Len() > 0 {
			m := reflect.MakeMap(v.Type())
			for key, value := range v.Seq2() {
				m.SetMapIndex(rewritten(key, f), rewritten(value, f))
			}
			v.Set(m)
		}
	}
}

func rewritten(v reflect.Value, f func(string) string) reflect.Value {
	c := reflect.New(v.Type()).Elem()
	c.Set(v)
	rewrite(c, f)
	return c
}

// hidden reports whether a character acts on a display, or shows as nothing or
// as a plain space. That takes in all that XML forbids.
func hidden(r rune) bool {
	if r < utf8.RuneSelf {
		return r < ' ' || r == 0x7f
	}
	return !unicode.IsPrint(r) || unicode.In(r, unicode.Other_Default_Ignorable_Code_Point, unicode.Variation_Selector)
}

// visible spells out hidden characters and invalid bytes. The escapes are also
// YAML's, so a quoted config line that holds one can still be pasted.
func visible(s string) string {
	if utf8.ValidString(s) && !strings.ContainsFunc(s, hidden) {
		return s
	}
	var b strings.Builder
	for s != "" {
		r, size := utf8.DecodeRuneInString(s)
		if hidden(r) || r == utf8.RuneError && size == 1 {
			b.WriteString(strings.Trim(strconv.QuoteToASCII(s[:size]), `"`))
		} else {
			b.WriteString(s[:size])
		}
		s = s[size:]
	}
	return b.String()
}

// visibleJSON escapes the hidden characters that encoding/json lets through. The
// values stay the same, and the file is safe to print.
func visibleJSON(doc string) string {
	var b strings.Builder
	for _, r := range doc {
		if r == '\n' || !hidden(r) {
			b.WriteRune(r)
			continue
		}
		for _, unit := range utf16.AppendRune(nil, r) {
			fmt.Fprintf(&b, `\u%04x`, unit)
		}
	}
	return b.String()
}

// clip cuts s after limit characters and marks the cut.
func clip(s string, limit int) string {
	for i := range s {
		if limit == 0 {
			return s[:i] + "…"
		}
		limit--
	}
	return s
}
