package traffic

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/crosstalk/crosstalk/internal/scan"
)

func TestSearchFindsWhatALookAtEveryTellingByteDoes(t *testing.T) {
	words := slices.Sorted(maps.Keys(nouns))
	for _, k := range keyShapes {
		words = append(words, k.prefix)
	}
	piece := rapid.OneOf(
		rapid.SampledFrom(words),
		rapid.SampledFrom([]string{":", "=", ">", " ", `"`, `\"`, `\\\"`, `":"`, `** `, `'   `, "<", "</", "--", "-", ".", "://", "@", "\n", "value", "API_KEY"}),
		rapid.SampledFrom([]string{"Bearer ", "bearer ", "-----BEGIN PRIVATE KEY-----", "eyJhbGciOiJIUzI1NiJ9.e30.c2ln", generated("a", 16), generated("b", 44), "ABCDEFGH23456789"}),
	)
	rapid.Check(t, func(t *rapid.T) {
		padding := strings.Repeat("a:-_ I=>", rapid.SampledFrom([]int{0, 1, 9, scan.Window/8 - 20}).Draw(t, "padding"))
		text := padding + strings.Join(rapid.SliceOfN(piece, 100, 300).Draw(t, "pieces"), "")
		var found []string
		s := search{text: text, isKnown: func(string) bool { return false }, found: func(start, end int, secret string) {
			found = append(found, fmt.Sprint(start, end, secret))
		}}
		s.run()
		got := found
		found = nil
		next := map[byte]int{}
		for _, kinds := range []string{strings.TrimSuffix(telling, " "), " "} {
			for at, c := range []byte(text) {
				if strings.IndexByte(kinds, c) >= 0 && at >= next[c] {
					next[c] = s.after(c, at+1)
				}
			}
		}
		if !slices.Equal(got, found) {
			t.Fatalf("got %q, want %q", got, found)
		}
	})
}

func TestNothingPastTheEndOfATextIsMarked(t *testing.T) {
	defer func(before sieve) { anchors = before }(anchors)
	anchors.add(lastThree("er\x00")) // as a sieve may claim by chance
	if marks := new(sifter).sift("Bearer", 0); marks[0] != 0 {
		t.Errorf("got %b", marks[0])
	}
}

func TestAShortTokenIsKnownByANameFurtherOn(t *testing.T) {
	if got := newRecorder(t, Options{}).Redact("sent Bearer hunter, then password=hunter"); strings.Contains(got, "hunter") {
		t.Errorf("got %q", got)
	}
}

func TestEveryPrefixOfAKeyIsFoundAtEveryPlace(t *testing.T) {
	for _, k := range keyShapes {
		key := k.prefix + generated("key", 44)
		if k.others == "" {
			key = k.prefix + "ABCDEFGH23456789"
		}
		for before := range 140 {
			var got []string
			s := search{text: "-_.I" + strings.Repeat(",", before+1) + key + strings.Repeat(",", 80), found: func(_, _ int, secret string) { got = append(got, secret) }}
			if s.run(); !slices.Contains(got, key) {
				t.Fatalf("%s is not found after %d bytes: %q", key, before, got)
			}
		}
	}
}

func TestIndexFindsSecretsOfEveryLengthAtEveryPlace(t *testing.T) {
	var x index
	var entries []*entry
	for n := range 3000 { // enough for the filters to grow
		entries = append(entries, &entry{secret: generated(fmt.Sprint(n), minSecret+n%40)})
		if x.add(entries[n], true); n%7 == 0 {
			x.remove(entries[n])
		}
	}
	for n, e := range entries {
		for _, before := range []int{0, n % 41, 48<<10 - n%61} {
			for _, after := range []int{0, 20} {
				var got, want []int
				x.scan(strings.Repeat(" ", before)+e.secret+strings.Repeat(" ", after), func(start, end int, found *entry) {
					if found == e {
						got = append(got, start, end)
					}
				})
				if n%7 != 0 {
					want = []int{before, before + len(e.secret)}
				}
				if !slices.Equal(got, want) {
					t.Fatalf("secret %d: found at %v, want %v", n, got, want)
				}
			}
		}
	}
}
