package main

import (
	"io"
	"strings"
	"sync"

	"github.com/crosstalk/crosstalk/cmd/crosstalk/internal/console"
)

const tailSize = 4 << 10

// serverOutput is where the log of a server that Crosstalk starts goes.
func (a *app) serverOutput() io.Writer {
	if a.flags.output.Verbose {
		return a.Err
	}
	return &a.serverLog
}

// tail keeps the end of a server's log, which is noise unless something fails.
type tail struct {
	mu   sync.Mutex
	text []byte
}

func (t *tail) Write(p []byte) (int, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.text = append(t.text, p...)
	t.text = t.text[max(0, len(t.text)-tailSize):]
	return len(p), nil
}

func (t *tail) show(to *console.Stream) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for line := range strings.Lines(string(t.text)) {
		to.Printf("server: %s\n", console.Line(strings.TrimRight(line, "\r\n")))
	}
}
