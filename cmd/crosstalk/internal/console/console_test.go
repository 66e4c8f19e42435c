package console

import (
	"errors"
	"io"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/rs/zerolog"

	"github.com/crosstalk/crosstalk/analyzers/report"
)

// screen returns a console whose streams share one output, a terminal if it has a width.
func screen(width int) (*Console, *strings.Builder) {
	c, shown := &Console{Log: zerolog.Nop()}, &strings.Builder{}
	c.Out = &Stream{console: c, outlet: outlet{to: shown}, Style: report.Options{Width: width}}
	c.Err = &Stream{console: c, outlet: outlet{to: shown}, Style: report.Options{Width: width}}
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

func TestReaderWhoDoesNotRead(t *testing.T) {
	stuck := func() (*Console, *io.PipeReader) {
		c, _ := screen(0)
		r, w := io.Pipe()
		c.Out.outlet.to = w
		c.SetLive(true)
		c.Out.Printf("one ")
		c.Out.Printf("two")
		return c, r
	}
	t.Run("loses nothing if he comes back", func(t *testing.T) {
		synctest.Test(t, func(t *testing.T) {
			c, r := stuck()
			got := make([]byte, len("one two"))
			time.AfterFunc(time.Hour, func() { _, _ = io.ReadFull(r, got) })
			c.Flush()
			if synctest.Wait(); string(got) != "one two" || c.Out.Failed() != nil {
				t.Errorf("got %q, %v", got, c.Out.Failed())
			}
		})
	})
	t.Run("is given up after a signal", func(t *testing.T) {
		synctest.Test(t, func(t *testing.T) {
			c, r := stuck()
			defer r.Close()
			stopping := make(chan struct{})
			c.StopWaitingAfter(stopping)
			time.AfterFunc(time.Hour, func() { close(stopping) })
			if c.Flush(); !errors.Is(c.Out.Failed(), errUnread) || c.Err.Failed() != nil {
				t.Errorf("got %v and %v", c.Out.Failed(), c.Err.Failed())
			}
		})
	})
	t.Run("costs bounded memory", func(t *testing.T) {
		synctest.Test(t, func(t *testing.T) {
			c, r := stuck()
			defer r.Close()
			for range 10 {
				_, _ = c.Out.Write(make([]byte, maxBacklog/4))
			}
			if !errors.Is(c.Out.Failed(), errUnread) || len(c.Out.outlet.backlog) > maxBacklog {
				t.Errorf("%d bytes wait, and the error is %v", len(c.Out.outlet.backlog), c.Out.Failed())
			}
		})
	})
}
