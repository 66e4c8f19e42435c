package distinct

import (
	"math/bits"

	"github.com/crosstalk/crosstalk/internal/scan"
)

// This file is a short cut for the commonest id, of which a reply can hold thousands.

const uuidLength = 36

// isUUID reports whether a text has the dashes of one.
func isUUID(text string) bool {
	return len(text) == uuidLength && text[8] == '-' && text[13] == '-' && text[18] == '-' && text[23] == '-'
}

// IsBareID reports whether a text is one random token and nothing else, so that [Values]
// would yield just the text, and [Layers] too. It is quick, and knows only UUIDs.
func IsBareID(text string) bool {
	if !isUUID(text) {
		return false
	}
	kinds := kindsOf(text[0:]) | kindsOf(text[4:]) | kindsOf(text[9:]) | kindsOf(text[14:]) | kindsOf(text[19:]) | kindsOf(text[24:]) | kindsOf(text[28:]) | kindsOf(text[32:])
	if kinds&notHex != 0 {
		return false
	}
	// A pair with a digit is always odd. With enough of them in the first and the
	// last part, randomSpan would cut off neither, unless the first is a date.
	if keepsBoth := digitPairs(text) >= 3 && (digitPairs(text[24:]) >= 4 || digitPairs(text[28:]) >= 4); !keepsBoth || mayBeDate(text) {
		return randomSpan(text) == text
	}
	return bits.OnesCount32(kinds) >= minKinds
}

const notHex = 1 << 31

// hexKind has a bit of its own for each hex digit.
var hexKind = func() (table [256]uint32) {
	for c := range table {
		table[c] = notHex
	}
	for i, c := range "0123456789abcdefABCDEF" {
		table[c] = 1 << i
	}
	return table
}()

// kindsOf returns the kinds of a text's first four bytes.
func kindsOf(t string) uint32 { return hexKind[t[0]] | hexKind[t[1]] | hexKind[t[2]] | hexKind[t[3]] }

// digitPairs counts the neighbours among eight hex digits that are not both letters.
func digitPairs(hex string) int {
	const letter = 0x0040404040404040
	eight := scan.Load(hex)
	return bits.OnesCount64(letter &^ (eight & (eight >> 8)))
}
