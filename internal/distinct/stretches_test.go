package distinct

import (
	"slices"
	"strings"
	"testing"
)

func FuzzStretches(f *testing.F) {
	for pad := range 17 {
		f.Add(strings.Repeat(" ", pad) + "elevenbytes twelve-bytes \xa0\x00!!!!!!!!!! a  b " + strings.Repeat("x", pad))
	}
	for _, words := range []int{16, 17, 18, 36, 37, 38, 39, 40, 207, 208, 209, 210, 870, 871, 1600} {
		f.Add(strings.Repeat("ab ", words) + "elevenbytes twelve-bytes a")
	}
	f.Fuzz(func(t *testing.T, text string) {
		var got []string
		text += strings.Repeat("y", max(0, MaxLength+1-len(text)))
		stretches(text, spaces, func(start, end int) { got = append(got, text[start:end]) })
		if want := slices.DeleteFunc(strings.Split(text, " "), func(s string) bool { return len(s) < minLength }); !slices.Equal(got, want) {
			t.Errorf("got %q, want %q", got, want)
		}
	})
}

func TestValuesAreFoundAtAnyOffset(t *testing.T) {
	for _, value := range []string{"k3x9q7w2m5z8", "the merger closes on Friday", "ask about the reorganisation"} {
		for pad := range 20 {
			for _, filler := range []string{"ab ", "x", "é,"} {
				if text := strings.Repeat(filler, pad) + value; !finds(value, quote(text)) || !finds(value, quote(text+" or so")) {
					t.Fatalf("%q is not found in %q", value, text)
				}
			}
		}
	}
}
