//go:build !amd64 && !arm64

package scan

func (m *Marks) mark(text string, set Set) { m.markPlainly(text, set) }

// Prefetch does nothing on this processor.
func Prefetch(*uint64) {}
