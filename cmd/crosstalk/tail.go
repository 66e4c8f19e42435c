package main

import (
	"strings"
	"sync"

	"github.com/crosstalk/crosstalk/cmd/crosstalk/internal/console"
)

const tailSize = 2 << 10

// tail keeps the end of what a probed stdio server prints on standard error,
// which is noise unless the server never starts.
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
