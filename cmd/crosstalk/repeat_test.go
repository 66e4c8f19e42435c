package main

import (
	"strings"
	"testing"
)

func TestTheCommandThatRepeatsARunHoldsNoSecret(t *testing.T) {
	for _, c := range []struct{ own, child, want string }{
		{"probe|data|--authorized-by|Kim's team", "", `crosstalk probe data --authorized-by 'Kim'\''s team'`},
		{"probe|--target=http://localhost/mcp?key=s3cret", "", "crosstalk probe --target=http://localhost/mcp"},
		{"run|--", "go|test|./...", "crosstalk run -- go test ./..."},
		{"run|--", "node|main.go|--key|secret", "crosstalk run -- node main.go ..."},
		{"run|--", "curl|Authorization: Bearer s3cret|x", "crosstalk run -- curl ..."},
		{"run", "env|KEY=s3cret|npm|test", "crosstalk run env ..."},
	} {
		child := strings.FieldsFunc(c.child, func(r rune) bool { return r == '|' })
		if got := commandLine(append(strings.Split(c.own, "|"), child...), child); got != c.want {
			t.Errorf("got %s, want %s", got, c.want)
		}
	}
}
