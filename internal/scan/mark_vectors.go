//go:build amd64 || arm64

package scan

import (
	"runtime"
	"unsafe"

	"golang.org/x/sys/cpu"
)

var hasVectors = runtime.GOARCH == "arm64" || cpu.X86.HasAVX2

// markBlocks marks so many times 64 bytes, which must be at least once: those
// for which (c|fold)-low is at most more.
//
//go:noescape
func markBlocks(words *uint64, text *byte, blocks int, fold, low, more byte)

func (m *Marks) mark(text string, set Set) {
	blocks, rest := len(text)/64, len(text)%64
	if blocks == 0 || !hasVectors {
		m.markPlainly(text, set)
		return
	}
	markBlocks(&m[0], unsafe.StringData(text), blocks, set.Fold, set.Low, set.High-set.Low)
	if rest > 0 {
		// The last 64 bytes overlap those before, so that nothing past the end is read.
		markBlocks(&m[blocks], unsafe.StringData(text[len(text)-64:]), 1, set.Fold, set.Low, set.High-set.Low)
		m[blocks] >>= 64 - rest
	}
}

// Prefetch has the processor fetch a word into its cache, and does not wait for it.
//
//go:noescape
func Prefetch(word *uint64)
