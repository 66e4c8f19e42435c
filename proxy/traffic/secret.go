package traffic

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"io"
	"slices"
	"strings"
	"unicode"

	"github.com/crosstalk/crosstalk/internal/distinct"
)

// Secret is a token, key or password. Printing or encoding it gives a mask. The
// zero value is the empty secret. Compare secrets by what Reveal returns.
type Secret struct {
	// A pointer, because fmt prints an unexported field without calling its methods.
	value *string
}

const mask = "[secret]"

// NewSecret wraps a value.
func NewSecret(value string) Secret {
	if value == "" {
		return Secret{}
	}
	return Secret{&value}
}

// Reveal returns the value in the clear.
func (s Secret) Reveal() string {
	if s.value == nil {
		return ""
	}
	return *s.value
}

// String returns a mask.
func (Secret) String() string { return mask }

// Format prints a mask, whatever the verb.
func (Secret) Format(f fmt.State, _ rune) { _, _ = io.WriteString(f, mask) }

// MarshalText returns a mask.
func (Secret) MarshalText() ([]byte, error) { return []byte(mask), nil }

// Fingerprint names a secret without giving it away: the first 64 bits of a
// SHA-256 hash, in hex. It is the same in every run, so that captures can be merged.
func Fingerprint(secret string) string {
	var small [128]byte
	sum := sha256.Sum256(append(append(small[:0], "crosstalk\x00"...), secret...))
	return hex.EncodeToString(sum[:8])
}

// partsOf returns Credential.Parts for a secret that is not a JWT.
func partsOf(secret string) []string {
	var parts []string
	distinct.Values(secret, func(value string) { parts = append(parts, distinct.KeyOf(value).String()) })
	if len(parts) == 0 && isGeneratedPassword(secret) {
		return []string{distinct.KeyOf(secret).String()}
	}
	slices.Sort(parts)
	return slices.Compact(parts)
}

// isGeneratedPassword reports whether a secret looks random once its symbols, which
// break a value up in running text, count as digits do.
func isGeneratedPassword(secret string) bool {
	return !isEmail(secret) && distinct.Random(strings.Map(func(r rune) rune {
		if r != '-' && r != '_' && (unicode.IsPunct(r) || unicode.IsSymbol(r)) {
			return '0'
		}
		return r
	}, secret))
}
