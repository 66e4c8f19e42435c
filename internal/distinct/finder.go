package distinct

import (
	"encoding/binary"
	"fmt"
	"math/bits"
	"strings"

	"github.com/dchest/siphash"

	"github.com/crosstalk/crosstalk/internal/scan"
)

// MaxLength is how many of a value's last bytes stand for the whole.
const MaxLength = 64

// filterBits sizes the filter so that it fits a processor's cache and still
// turns most positions away with a million values behind it.
const filterBits = 23

// A text is sampled in runs of eight bytes. Of the runs in a value's last n bytes, one
// starts at a multiple of n-7, so longer values allow a longer stride.
const (
	minStride = minLength - 7
	maxStride = 24 - 7
)

// runWords sizes the filter of the last minStride runs of each value, which must fit a
// fast cache. While there are few values, one with more runs of each fits the fastest.
const (
	runWords  = 1 << 15
	fewWords  = 1 << 11
	fewValues = 1 << 9
)

// Key stands for a value. It is the same in every run, and cannot be turned back
// into the value, so a capture may hold it in place of a secret.
type Key uint64

func (k Key) String() string { return fmt.Sprintf("%016x", uint64(k)) }

// KeyOf returns the key of a value.
func KeyOf(value string) Key {
	if len(value) > MaxLength {
		value = value[len(value)-MaxLength:]
	}
	if isFolded(value) {
		return Key(siphash.Hash(0, 0, scan.Bytes(value)))
	}
	var folded [MaxLength]byte
	copy(folded[:], value)
	for at := 0; at < len(value); at += 8 {
		binary.LittleEndian.PutUint64(folded[at:], binary.LittleEndian.Uint64(folded[at:])|lowerCase)
	}
	return Key(siphash.Hash(0, 0, folded[:len(value)]))
}

// lowerCase is what folds eight bytes.
const lowerCase = 0x2020202020202020

// isFolded reports whether folding would leave a value of at least eight bytes as it is, as it does most ids.
func isFolded(value string) bool {
	if len(value) < 8 {
		return false
	}
	common := scan.Load(value[len(value)-8:])
	for ; len(value) > 8; value = value[8:] {
		common &= scan.Load(value)
	}
	return common&lowerCase == lowerCase
}

// Finder finds values in texts. It keeps only how each value ends and how long
// it is, so what it yields are candidates, which the caller looks up by key.
// The zero Finder is empty.
type Finder struct {
	// runs has runs from the end of each value, and filter the whole ending.
	runs []uint64
	// sampled is runs, or the filter for few values, and stride the step that it allows.
	sampled []uint64
	stride  int
	filter  *[1 << filterBits / 64]uint64
	lengths map[uint32]uint64
	// spaced says that an ending has a space. Until one does, most of a prose text is stepped over.
	spaced bool
}

// ending hashes the minLength bytes that end at end.
func ending(text string, end int) uint32 {
	t := text[end-minLength : end]
	_ = t[11]
	low := scan.Load(t)
	high := uint32(t[8]) | uint32(t[9])<<8 | uint32(t[10])<<16 | uint32(t[11])<<24
	upper, lower := bits.Mul64(low|lowerCase, uint64(high|0x20202020)*0x9e3779b97f4a7c15+1)
	return uint32((upper ^ lower) * 0xd6e8feb86659fd93 >> 32)
}

// hashRun hashes eight bytes.
func hashRun(run uint64) uint64 {
	upper, lower := bits.Mul64(run|lowerCase, 0x9e3779b97f4a7c15)
	return upper ^ lower
}

// Add makes a value findable. Values under 12 bytes are ignored.
func (f *Finder) Add(value string) {
	if len(value) < minLength {
		return
	}
	if f.filter == nil {
		f.runs, f.sampled, f.stride = make([]uint64, runWords), make([]uint64, fewWords), maxStride
		f.filter, f.lengths = new([1 << filterBits / 64]uint64), map[uint32]uint64{}
	}
	if markRuns(f.runs, value, minStride); len(f.lengths) < fewValues {
		f.stride = min(f.stride, len(value)-7)
		markRuns(f.sampled, value, f.stride)
	} else {
		f.sampled, f.stride = f.runs, minStride
	}
	f.spaced = f.spaced || strings.ContainsAny(value[len(value)-minLength:], " \x00") // which fold to the same
	hash := ending(value, len(value))
	bit := hash >> (32 - filterBits)
	f.filter[bit/64] |= 1 << (bit % 64)
	f.lengths[hash] |= 1 << (min(len(value), MaxLength) - minLength)
}

func markRuns(filter []uint64, value string, count int) {
	for before := range count {
		h := hashRun(scan.Load(value[len(value)-8-before:]))
		filter[h&uint64(len(filter)-1)] |= 1<<(h>>58) | 1<<(h>>52%64)
	}
}

// Find yields each part of a text that may be an added value. A value is found
// where it ends a word, and anywhere inside a long run of letters and digits.
func (f *Finder) Find(text string, yield func(key Key, value string)) {
	if f.filter == nil || len(text) < minLength {
		return
	}
	if f.spaced || len(text) <= MaxLength || strings.IndexByte(text[:MaxLength], ' ') < 0 {
		f.findEnding(text, 0, yield)
		return
	}
	stretches(text, spaces, func(start, end int) { f.findEnding(text[:end], start, yield) })
}

// MayFind reports whether Find could yield anything. For a short text it is much quicker.
func (f *Finder) MayFind(text string) bool {
	return f.filter != nil && f.nextRun(text, f.stride-1) >= 0
}

// findEnding yields the candidates whose last minLength bytes start at from or later.
func (f *Finder) findEnding(text string, from int, yield func(key Key, value string)) {
	first := max(from+minStride, f.stride) - 1 // the last run of the earliest value that there can be
	for at := f.nextRun(text, first); at >= 0; at = f.nextRun(text, at+f.stride) {
		for end := at + 8; end < at+8+f.stride && end <= len(text); end++ {
			hash := ending(text, end)
			if bit := hash >> (32 - filterBits); f.filter[bit/64]&(1<<(bit%64)) == 0 || !mayEnd(text, end) {
				continue
			}
			for lengths := f.lengths[hash]; lengths != 0; lengths &= lengths - 1 {
				if start := end - minLength - bits.TrailingZeros64(lengths); start >= 0 {
					yield(KeyOf(text[start:end]), text[start:end])
				}
			}
		}
	}
}

// nextRun is the hot loop, kept apart so that it stays in registers.
func (f *Finder) nextRun(text string, at int) int {
	for runs, stride := f.sampled, f.stride; at+8 <= len(text); at += stride {
		h := hashRun(scan.Load(text[at : at+8]))
		if word := runs[h&uint64(len(runs)-1)]; word&(1<<(h>>58)) != 0 && word&(1<<(h>>52%64)) != 0 {
			return at
		}
	}
	return -1
}

// mayEnd reports whether a value that ends at end would end a word, or lie in a long one.
func mayEnd(text string, end int) bool {
	inWord := end < len(text) && class[text[end-1]]&alnum != 0 && class[text[end]]&alnum != 0
	return text[end-1] != ' ' && (!inWord || run(text[:end], end-minLength, alnum) == end)
}
