package distinct

import (
	"fmt"
	"math/bits"
	"strings"

	"github.com/dchest/siphash"
)

// maxLength is how many of a value's last bytes stand for the whole.
const maxLength = 64

// filterBits sizes the filter so that it fits a processor's cache and still
// turns most positions away with a million values behind it.
const filterBits = 23

// Key stands for a value. It is the same in every run, and cannot be turned back
// into the value, so a capture may hold it in place of a secret.
type Key uint64

func (k Key) String() string { return fmt.Sprintf("%016x", uint64(k)) }

// KeyOf returns the key of a value.
func KeyOf(value string) Key {
	if len(value) > maxLength {
		value = value[len(value)-maxLength:]
	}
	var folded [maxLength]byte
	for i := range len(value) {
		folded[i] = value[i] | 0x20
	}
	return Key(siphash.Hash(0, 0, folded[:len(value)]))
}

// Finder finds values in texts. It keeps only how each value ends and how long
// it is, so what it yields are candidates, which the caller looks up by key.
// The zero Finder is empty.
type Finder struct {
	filter  *[1 << filterBits / 64]uint64
	lengths map[uint32]uint64
	// spaced says that a value has a space in its ending, as most sentences do.
	spaced bool
}

// ending hashes the minLength bytes that end at end.
func ending(text string, end int) uint32 {
	t := text[end-minLength : end]
	_ = t[11]
	low := load(t)
	high := uint32(t[8]) | uint32(t[9])<<8 | uint32(t[10])<<16 | uint32(t[11])<<24
	upper, lower := bits.Mul64(low|0x2020202020202020, uint64(high|0x20202020)*0x9e3779b97f4a7c15+1)
	return uint32((upper ^ lower) * 0xd6e8feb86659fd93 >> 32)
}

// Add makes a value findable. Values under 12 bytes are ignored.
func (f *Finder) Add(value string) {
	if len(value) < minLength {
		return
	}
	if f.filter == nil {
		f.filter, f.lengths = new([1 << filterBits / 64]uint64), map[uint32]uint64{}
	}
	f.spaced = f.spaced || strings.Contains(value[len(value)-minLength:], " ")
	hash := ending(value, len(value))
	bit := hash >> (32 - filterBits)
	f.filter[bit/64] |= 1 << (bit % 64)
	f.lengths[hash] |= 1 << (min(len(value), maxLength) - minLength)
}

// Find yields each part of a text that may be an added value. A value is found
// where it ends a word, and anywhere inside a long run of letters and digits.
func (f *Finder) Find(text string, yield func(key Key, value string)) {
	if f.filter == nil || len(text) < minLength {
		return
	}
	if f.spaced {
		f.findIn(text, 0, len(text), yield)
		return
	}
	for start, end := nextStretch(text, 0); start < end; start, end = nextStretch(text, end) {
		f.findIn(text, start, end, yield)
	}
}

// findIn yields the candidates whose last minLength bytes lie in text[from:to].
func (f *Finder) findIn(text string, from, to int, yield func(key Key, value string)) {
	word := 0
	for end := from + 1; end <= to; end++ {
		if c := text[end-1]; class[c]&alnum != 0 {
			if word++; word < minLength && end < to && class[text[end]]&alnum != 0 {
				continue
			}
		} else if word = 0; c == ' ' {
			continue
		}
		if end-from < minLength {
			continue
		}
		hash := ending(text, end)
		if bit := hash >> (32 - filterBits); f.filter[bit/64]&(1<<(bit%64)) == 0 {
			continue
		}
		for lengths := f.lengths[hash]; lengths != 0; lengths &= lengths - 1 {
			if start := end - minLength - bits.TrailingZeros64(lengths); start >= 0 {
				yield(KeyOf(text[start:end]), text[start:end])
			}
		}
	}
}
