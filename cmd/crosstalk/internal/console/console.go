// Package console shares the standard streams between results, logs and a line
// of progress. It is safe for concurrent use, and remembers a failed write so
// that a result which nobody could read never ends in success. A reader who does
// not read holds up neither a live run nor one that has been told to stop.
package console

import (
	"bytes"
	"fmt"
	"io"
	"os"
	"strconv"
	"strings"
	"sync"
	"time"
	"unicode"

	"github.com/mattn/go-colorable"
	"github.com/rs/zerolog"
	"golang.org/x/term"

	"github.com/crosstalk/crosstalk/analyzers/report"
)

// Options holds the flags that shape the output.
type Options struct {
	// Color is "auto", "always" or "never".
	Color   string
	Verbose bool
	// JSONLog writes logs as JSON lines.
	JSONLog bool
}

// Console is the program's standard output and standard error.
type Console struct {
	// Out takes results, and Err everything else.
	Out, Err *Stream
	Log      zerolog.Logger

	mu sync.Mutex
	// progress is the number of columns that the line of progress covers.
	progress int
	live     bool
	stopping <-chan struct{}
}

// SetLive says whether traffic is passing, during which no write waits for a slow reader.
func (c *Console) SetLive(live bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.live = live
}

// StopWaitingAfter has writes give up on a reader who takes nothing, once stopping is closed.
func (c *Console) StopWaitingAfter(stopping <-chan struct{}) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.stopping = stopping
}

// Flush clears the line of progress, and waits for what a live run left unwritten.
func (c *Console) Flush() {
	c.SetLive(false)
	_, _ = c.Out.Write(nil) // Failed tells
	_, _ = c.Err.Write(nil)
}

// Stream is one of the two outputs.
type Stream struct {
	// Style says how reports should look on it.
	Style report.Options

	console *Console
	outlet  outlet
}

// New wraps the two outputs.
func New(stdout, stderr *os.File, o Options) *Console {
	c := &Console{}
	c.Out, c.Err = c.stream(stdout, o), c.stream(stderr, o)
	var logs io.Writer = zerolog.ConsoleWriter{
		Out: c.Err, NoColor: !c.Err.Style.Color, TimeFormat: time.TimeOnly,
		FieldsOrder: []string{"name", "url", "issuer"}, FieldsExclude: []string{"hint"},
		FormatPrepare: func(fields map[string]any) error {
			if message, ok := fields[zerolog.MessageFieldName].(string); ok {
				fields[zerolog.MessageFieldName] = Line(message)
			}
			return nil
		},
		// A hint gets a line of its own, as it does in an error.
		FormatExtra: func(fields map[string]any, line *bytes.Buffer) error {
			if hint, ok := fields["hint"].(string); ok {
				line.WriteString("\nhint: " + Line(hint))
			}
			return nil
		},
	}
	if o.JSONLog {
		logs = c.Err
	}
	level := zerolog.InfoLevel
	if o.Verbose {
		level = zerolog.DebugLevel
	}
	c.Log = zerolog.New(logs).Level(level).With().Timestamp().Logger()
	return c
}

func (c *Console) stream(f *os.File, o Options) *Stream {
	s := &Stream{console: c, outlet: outlet{to: colorable.NewColorable(f)}, Style: report.Options{AllRules: o.Verbose}}
	terminal := term.IsTerminal(int(f.Fd())) && os.Getenv("TERM") != "dumb"
	if terminal {
		s.Style.Width = 80
		if width, _, err := term.GetSize(int(f.Fd())); err == nil && width > 1 {
			s.Style.Width = width
		}
	}
	s.Style.Color = o.Color == "always" || o.Color != "never" && terminal && os.Getenv("NO_COLOR") == ""
	return s
}

// Write clears the line of progress and writes p. Every write that fails returns
// the error that Failed does, so that it can be reported once.
func (s *Stream) Write(p []byte) (int, error) {
	s.console.mu.Lock()
	defer s.console.mu.Unlock()
	s.console.draw("")
	if err := s.write(p); err != nil {
		return 0, err
	}
	return len(p), nil
}

func (s *Stream) write(p []byte) error { return s.outlet.write(p, s.console.live, s.console.stopping) }

// Printf writes formatted text. Failed tells whether it arrived.
func (s *Stream) Printf(format string, args ...any) { fmt.Fprintf(s, format, args...) }

// Failed returns the first error that a write met.
func (s *Stream) Failed() error {
	_, err := s.outlet.state()
	return err
}

// Tone is the colour of a word.
type Tone string

// The tones, as ANSI styles.
const (
	Strong Tone = "1"
	Faint  Tone = "2"
	Bad    Tone = "1;31"
	Good   Tone = "1;32"
	Unsure Tone = "1;33"
)

// Paint colours text, if the stream takes colour.
func (s *Stream) Paint(tone Tone, text string) string {
	if !s.Style.Color {
		return text
	}
	return "\x1b[" + string(tone) + "m" + text + "\x1b[0m"
}

// Paragraph writes text after an indent, wrapped to the terminal or to 100 columns.
func (s *Stream) Paragraph(indent, text string) {
	width := 100
	if s.Style.Width > 0 {
		width = min(width, s.Style.Width)
	}
	line := indent
	for word := range strings.FieldsSeq(Clean(text)) {
		if line != indent && len(line)+len(word) > width {
			s.Printf("%s\n", strings.TrimRight(line, " "))
			line = indent
		}
		line += word + " "
	}
	s.Printf("%s\n", strings.TrimRight(line, " "))
}

// Error shows an error and its hint on standard error.
func (c *Console) Error(err error) {
	c.Err.Printf("%s %s\n", c.Err.Paint(Bad, "crosstalk: error:"), Clean(err.Error()))
}

// Progress shows what a long run is doing, on one line that the next write
// removes. Where standard error is no terminal it is only a debug log.
func (c *Console) Progress(step string) {
	width := c.Err.Style.Width
	if width == 0 || c.Log.GetLevel() == zerolog.DebugLevel {
		if step != "" {
			c.Log.Debug().Msg(Line(step))
		}
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.draw(fmt.Sprintf("%.*s", width-1, Line(step)))
}

func (c *Console) draw(line string) {
	if c.progress > 0 || line != "" {
		_ = c.Err.write([]byte("\r\x1b[K" + line)) // nothing depends on it
	}
	c.progress = len(line)
}

// Clean spells out the control codes and invisible characters in text that may
// have come from a server. It keeps line breaks.
func Clean(text string) string {
	var b strings.Builder
	for _, r := range text {
		if r == '\n' || unicode.IsPrint(r) {
			b.WriteRune(r)
		} else {
			b.WriteString(strings.Trim(strconv.QuoteRuneToASCII(r), "'"))
		}
	}
	return b.String()
}

// Line is Clean for text that must stay on one line.
func Line(text string) string { return strings.ReplaceAll(Clean(text), "\n", `\n`) }
