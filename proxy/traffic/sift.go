package traffic

import (
	"encoding/binary"
	"math/bits"

	"github.com/crosstalk/crosstalk/internal/scan"
)

// This file spares a search the telling bytes that tell nothing by their neighbours.
// That is nearly all of them, so its loops call nothing. It must keep all that search.after acts on.

// A neighbourhood is a window of text, with the eight bytes before it and the one after.
type neighbourhood [8 + scan.Window + 1]byte

// A sifter has room for the marks of one window.
type sifter struct {
	separators, dots, dashes, underscores, capitalIs, letterRs, beyondHex scan.Marks
	// harmless has, by hash, the latest eight bytes before a separator that named no secret. A list repeats a few.
	harmless [256]uint64
}

// sift marks the bytes that may tell of a secret in the window at from.
func (s *sifter) sift(text string, from int) []uint64 {
	if from >= 8 && from-8+len(neighbourhood{}) <= len(text) {
		return s.siftAround((*neighbourhood)(scan.Bytes(text)[from-8:]), scan.Window)
	}
	// Zeros stand for the neighbours that lie beyond the text.
	var around neighbourhood
	copy(around[max(0, 8-from):], text[max(0, from-8):])
	size := min(len(text)-from, scan.Window)
	words := s.siftAround(&around, (size+63)&^63)
	words[len(words)-1] &= ^uint64(0) >> (-size & 63) // none of the zeros is marked
	return words
}

func (s *sifter) siftAround(around *neighbourhood, size int) []uint64 {
	window := scan.View(around[8:][:size])
	words := s.separators.Mark(window, scan.Set{Low: ':', High: '>'})
	s.keepAfterNames(around, words)

	s.dots.Mark(window, scan.Byte('.'))
	s.dashes.Mark(window, scan.Byte('-'))
	s.underscores.Mark(window, scan.Byte('_'))
	s.capitalIs.Mark(window, scan.Byte('I'))
	// These two mark the byte after each of theirs.
	s.letterRs.Mark(scan.View(around[7:][:size]), scan.Byte('r'))
	s.beyondHex.Mark(scan.View(around[7:][:size]), scan.Set{Low: 'g', High: 'z', Fold: 0x20})
	lastRs, lastBeyondHex := ^uint64(0), ^uint64(0)
	for i := range words[:min(len(words), len(s.dots))] {
		afterR, afterBeyondHex, dashes := s.letterRs[i], s.beyondHex[i], s.dashes[i]
		// Bearer has an r one and three places before its space.
		left := afterR & (afterR<<2 | lastRs>>62)
		// Ids in hex are full of dashes, and no prefix of a key has two hex digits before its dash.
		left |= dashes & (afterBeyondHex | afterBeyondHex<<1 | lastBeyondHex>>63 | dashes>>1 | 1<<63)
		words[i] |= s.dots[i]
		for left |= s.underscores[i] | s.capitalIs[i]; left != 0; left &= left - 1 {
			near := around[uint(64*i+bits.TrailingZeros64(left))%scan.Window:][:10]
			inPrefix := anchors.has(binary.LittleEndian.Uint32(near[6:])&0xffffff) || string(near[8:]) == "Iz"
			if inPrefix || string(near[8:]) == "--" || string(near[4:9]) == "arer " {
				words[i] |= left & -left
			}
		}
		lastRs, lastBeyondHex = afterR, afterBeyondHex
	}
	return words
}

// keepAfterNames keeps the marks that may follow the name of a secret, or the scheme of a URL.
func (s *sifter) keepAfterNames(around *neighbourhood, words []uint64) {
	for i, word := range words {
		near := (*[8 + 64 + 1]byte)(around[uint(i)%(scan.Window/64)*64:])
		var kept uint64
		for ; word != 0; word &= word - 1 {
			at := uint(bits.TrailingZeros64(word)) % 64
			before := binary.LittleEndian.Uint64(near[at:])
			switch harmless := &s.harmless[before*0x9e3779b97f4a7c15>>56]; {
			case near[at+9] != '/' && *harmless == before:
			case near[at+9] == '/' || mayNameSecret(before):
				kept |= word & -word
			default:
				*harmless = before
			}
		}
		words[i] = kept
	}
}

// mayNameSecret takes the eight bytes before a separator.
func mayNameSecret(before uint64) bool {
	for closesName[before>>56] {
		before <<= 8
	}
	// A zero shows that the name's end is further back.
	last := uint32(before >> 32)
	return endings.has(last&anyCase) || byte(last) == 0
}
