package console

import (
	"errors"
	"strings"
	"testing"

	"github.com/rs/zerolog"

	"github.com/crosstalk/crosstalk/analyzers/report"
)

// screen returns a console whose streams share one output, a terminal if it has a width.
func screen(width int) (*Console, *strings.Builder) {
	c, shown := &Console{Log: zerolog.Nop()}, &strings.Builder{}
	c.Out = &Stream{console: c, to: shown, Style: report.Options{Width: width}}
	c.Err = &Stream{console: c, to: shown, Style: report.Options{Width: width}}
	return c, shown
}

func TestProgressShowsOnlyOnATerminalAndGivesWay(t *testing.T) {
	for width, want := range map[int]string{0: "LEAK\n", 8: "\r\x1b[Kalice r\r\x1b[KLEAK\n"} {
		c, shown := screen(width)
		c.Progress("alice reads her note")
		c.Out.Printf("LEAK\n")
		c.Progress("")
		if shown.String() != want {
			t.Errorf("got %q, want %q", shown, want)
		}
	}
}

func TestAnErrorCarriesNoControlCodes(t *testing.T) {
	c, shown := screen(0)
	c.Error(errors.New("café \x1b[2J\u202e\nhint: x"))
	if want := "crosstalk: error: café \\x1b[2J\\u202e\nhint: x\n"; shown.String() != want {
		t.Errorf("got %q, want %q", shown, want)
	}
}
