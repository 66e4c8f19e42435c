package distinct

import (
	"encoding/json"
	"io"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/dchest/siphash"
	"pgregory.net/rapid"

	"github.com/crosstalk/crosstalk/internal/scan"
)

// These tests hold each fast search to a plain one.

func joined(t *rapid.T, most int, pieces ...string) string {
	return strings.Join(rapid.SliceOfN(rapid.SampledFrom(pieces), 0, most).Draw(t, "pieces"), "")
}

func TestStringsAreThoseThatAParserReads(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		text := func() string {
			return joined(t, 6, `"`, `\`, "\n", "é<", ":", "word", "uri", "URI", "12345678901", "123456789012", strings.Repeat("x", 55), strings.Repeat("y", scan.Window-9))
		}
		var members []string
		for range rapid.IntRange(0, 20).Draw(t, "members") {
			value := rapid.SampledFrom([]string{quote(text()), `"short"`, "[" + quote(text()) + `,"a",1234567890123]`, "1234567890123", "-123456789012", "12345678901", "0.1234567890123", "null"}).Draw(t, "value")
			members = append(members, rapid.SampledFrom([]string{quote(text()), `"id"`, `"Uri"`, `"ur\u0069"`}).Draw(t, "key")+joined(t, 2, " ")+":"+joined(t, 2, " ")+value)
		}
		object := "{" + strings.Join(members, ",") + "}"
		var got, long, want [][2]string
		Strings(object, func(key, value string) { got = append(got, [2]string{key, value}) })
		LongStrings(object, func(key, value string) { long = append(long, [2]string{key, value}) })
		parser, key := json.NewDecoder(strings.NewReader(object)), ""
		parser.UseNumber()
		for {
			token, err := parser.Token()
			if err == io.EOF {
				break
			}
			text, isText := token.(string)
			number, _ := token.(json.Number)
			switch digits := strings.TrimPrefix(string(number), "-"); {
			case isText && strings.HasPrefix(strings.TrimLeft(object[parser.InputOffset():], " "), ":"):
				if key = text; len(key) >= minLength {
					want = append(want, [2]string{"", key})
				}
			case isText:
				want = append(want, [2]string{key, text})
			case len(digits) >= minLength && !strings.Contains(digits, "."):
				want = append(want, [2]string{key, digits})
			}
		}
		if !slices.Equal(got, want) {
			t.Fatalf("got %q, want %q", got, want)
		}
		needless := func(s [2]string) bool {
			return len(s[1]) < minLength && !strings.Contains(s[1], ":") && !strings.EqualFold(s[0], "uri")
		}
		if long, want := slices.DeleteFunc(long, needless), slices.DeleteFunc(want, needless); !slices.Equal(long, want) {
			t.Fatalf("of the long ones, got %q, want %q", long, want)
		}
	})
}

func TestBareIDsAreWhatTheGeneralRulesMakeOfThem(t *testing.T) {
	random, bare := rand.New(rand.NewPCG(1, 2)), 0
	alphabets := []string{"0123456789abcdef", "0123456789ABCDEFabcdef", "abcdefabcdef1", "0129", "01a2e", "0123456789abcdef0123456789abcdef/:@G`g\x10\xb0\xe1"}
	for n := range 300_000 {
		id, alphabet := []byte("xxxxxxxx-xxxx-xxxx-xxxx-xxxxxxxxxxxx"), alphabets[n%len(alphabets)]
		for i := range id {
			if id[i] == 'x' {
				id[i] = alphabet[random.IntN(len(alphabet))]
			}
		}
		text := string(id)
		want := strings.Trim(text, "0123456789ABCDEFabcdef-") == "" && randomSpan(text) == text
		if IsBareID(text) != want {
			t.Fatalf("%q: want %v", text, want)
		}
		if want && n%11 == 0 {
			var values []string
			if Values(text, func(value string) { values = append(values, value) }); !slices.Equal(values, []string{text}) {
				t.Fatalf("%q has the values %q", text, values)
			}
			bare++
		}
	}
	if bare == 0 {
		t.Error("no id was bare")
	}
}

func TestSentencesAreThoseOfALookAtEveryByte(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		padding := strings.Repeat(`"a":1,`, rapid.SampledFrom([]int{0, 9, 20, 105, 440}).Draw(t, "padding"))
		rare := rapid.SampledFrom([]string{"", "é", "東京都千代田区", "\x80", "\n", ". "}).Draw(t, "rare")
		text := padding + strings.Join(rapid.SliceOfN(rapid.SampledFrom([]string{`"`, `":"`, " ", " ", "-", "7", "longish", "Word ", "---------------------", rare}), 100, 200).Draw(t, "pieces"), "")
		var got, want []string
		Sentences(text, func(value string) { got = append(got, value) })
		sentences(text, func(_ string, from int) int { return from }, func(value string) { want = append(want, value) })
		if !slices.Equal(got, want) {
			t.Fatalf("got %q, want %q", got, want)
		}
	})
}

func TestTextInAFileIsWhatADecoderReads(t *testing.T) {
	noise := string(randomBytes(200_000))
	rapid.Check(t, func(t *rapid.T) {
		from := rapid.IntRange(0, len(noise)-scan.Window).Draw(t, "from")
		before := noise[from:][:rapid.SampledFrom([]int{0, 50, scan.Window - 40}).Draw(t, "before")]
		file := before + joined(t, 60, "a", "four", "eleven byte", "\t", "é", "東京", "😀", "\x00", "\x80", "\xc3", "\xe2\x82", "\xff", "\ufffd", strings.Repeat("z", scan.Window))
		for _, file := range []string{file, noise[from:][:scan.Window], file + noise[:from%100]} {
			want := ""
			for stretch := range strings.FieldsFuncSeq(file, func(r rune) bool { return r == utf8.RuneError || r < ' ' && r != '\t' }) {
				if len(stretch) >= minLength {
					want += stretch + "\n"
				}
			}
			if got := textIn(file); got != want {
				t.Fatalf("got %q, want %q", got, want)
			}
		}
	})
}

func TestFinderYieldsWhatATestOfEveryPlaceDoes(t *testing.T) {
	values := []string{"k3x9q7w2m5z8", "id of K3X9Q7W2M5Z8R4", "0f8fad5b-d9cb-469f-a165-70867728950e", strings.Repeat("q7w2", 20), "closes on Friday"}
	rapid.Check(t, func(t *rapid.T) {
		var finder Finder
		added := rapid.SliceOfN(rapid.SampledFrom(values), 1, 3).Draw(t, "added")
		keys := map[Key]bool{}
		for _, value := range added {
			finder.Add(value)
			keys[KeyOf(value)] = true
		}
		for n := range rapid.SampledFrom([]int{0, fewValues + 1}).Draw(t, "others") {
			finder.Add(Key(n).String())
		}
		text := joined(t, 20, append([]string{" ", "a", "word ", "-"}, values...)...)
		var got, want []string
		finder.Find(text, func(key Key, value string) {
			if keys[key] {
				got = append(got, value)
			}
		})
		for end := range len(text) + 1 {
			for size := minLength; size <= min(end, MaxLength); size++ {
				if keys[KeyOf(text[end-size:end])] && mayEnd(text, end) {
					want = append(want, text[end-size:end])
				}
			}
		}
		if !slices.Equal(got, want) {
			t.Fatalf("got %q, want %q", got, want)
		}
		if len(want) > 0 && !finder.MayFind(text) {
			t.Fatalf("%q would not be searched", text)
		}
	})
}

// Captures hold keys, so they can never change.
func TestKeyIsTheHashOfTheFoldedEnd(t *testing.T) {
	for size := range 2 * MaxLength {
		value := randomBytes(size)
		folded := slices.Clone(value[max(0, size-MaxLength):])
		for i := range folded {
			folded[i] |= 0x20
		}
		if got, want := KeyOf(string(value)), Key(siphash.Hash(0, 0, folded)); got != want {
			t.Errorf("%d bytes: got %v, want %v", size, got, want)
		}
		for i := range folded {
			oneCapital := slices.Clone(folded)
			if oneCapital[i] &^= 0x20; KeyOf(string(oneCapital)) != KeyOf(string(value)) || KeyOf(string(folded)) != KeyOf(string(value)) {
				t.Errorf("%d bytes: the case of byte %d counts", size, i)
			}
		}
	}
}
