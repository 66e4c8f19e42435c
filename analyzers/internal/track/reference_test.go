package track

import (
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"unicode"

	"pgregory.net/rapid"

	"github.com/crosstalk/crosstalk/internal/distinct"
)

// These tests hold what is built for speed to something plain.

func TestValueTableKeepsAndForgetsAsATableDoes(t *testing.T) {
	origins := []*Origin{{}, {}}
	rapid.Check(t, func(t *rapid.T) {
		limit := rapid.SampledFrom([]int{1, 3, 100}).Draw(t, "limit")
		var got, want []bool
		table := &ValueTable{Limit: limit, turned: func(forgot bool) { got = append(got, forgot) }}
		plain := &Table[distinct.Key, Value]{Limit: limit, turned: func(forgot bool) { want = append(want, forgot) }}
		for range 12 * limit {
			key := distinct.Key(rapid.IntRange(0, 3*limit).Draw(t, "key")) << 31
			v := Value{From: rapid.SampledFrom(origins).Draw(t, "from"), flags: Flags(rapid.IntRange(0, 1).Draw(t, "flags"))}
			switch rapid.IntRange(0, 3).Draw(t, "step") {
			case 0, 1:
				table.Put(key, v)
				plain.Put(key, v)
			case 2:
				if table.add(key, v) == plain.Has(key) {
					t.Fatalf("add is wrong about %v", key)
				} else if !plain.Has(key) {
					plain.Put(key, v)
				}
			default:
				table.update(key, v)
				plain.update(key, v)
			}
		}
		for n := range 3*limit + 1 {
			key := distinct.Key(n) << 31
			v, ok := table.Get(key)
			if wanted, has := plain.Get(key); ok != has || table.Has(key) != has || has && v != wanted {
				t.Fatalf("key %d: got %v, want %v", n, v, wanted)
			}
		}
		if !slices.Equal(got, want) || int(table.fresh.values.count) > 2*limit {
			t.Fatalf("forgot %v, want %v, with %d values", got, want, table.fresh.values.count)
		}
	})
}

func TestValueTableKeepsItsKeysAsItGrows(t *testing.T) {
	const count = KeepValues / 8 // past its last step
	table, key := &ValueTable{Limit: KeepValues}, func(n uint64) distinct.Key { return distinct.KeyOf(distinct.Key(n).String()) }
	for n := range uint64(count) {
		if !table.add(key(n), Value{Seq: n}) {
			t.Fatalf("key %d is not new", n)
		}
	}
	for n := range uint64(2 * count) {
		if v, ok := table.Get(key(n)); ok != (n < count) || ok && v.Seq != n {
			t.Fatalf("key %d: got %v, %v", n, v, ok)
		}
	}
}

func TestARunOfIDsIsAddedAsEachAloneWouldBe(t *testing.T) {
	const limit, count = 5000, 14000 // past a page, a step in size and two turns
	forgot := 0
	table, plain := &ValueTable{Limit: limit, turned: func(bool) { forgot++ }}, &ValueTable{Limit: limit, turned: func(bool) { forgot-- }}
	key, random := func(n int) distinct.Key { return distinct.KeyOf(distinct.Key(n).String()) }, rand.New(rand.NewPCG(1, 2))
	inRuns := 0
	for from := 0; from < count; from += 700 {
		v, list := Value{Seq: uint64(from)}, make([]sighting, 700)
		for i := range list {
			if list[i] = (sighting{key: key(from + i), isUnsent: random.IntN(50) > 0}); random.IntN(20) == 0 {
				list[i].key = key(random.IntN(from + i + 1)) // a repeat
			}
			if list[i].isUnsent {
				plain.add(list[i].key, v)
			}
		}
		for len(list) > 0 {
			taken := table.addRun(list, v)
			if taken == 0 && list[0].isUnsent {
				table.add(list[0].key, v)
			}
			list, inRuns = list[max(1, taken):], inRuns+taken
		}
	}
	for n := range count {
		got, ok := table.Get(key(n))
		if want, has := plain.Get(key(n)); ok != has || got != want {
			t.Fatalf("key %d: got %v, %v; want %v, %v", n, got, ok, want, has)
		}
	}
	if forgot != 0 || inRuns < count/2 || table.fresh.entries.count != plain.fresh.entries.count {
		t.Errorf("%d more turns, %d keys in runs, %d entries for %d", forgot, inRuns, table.fresh.entries.count, plain.fresh.entries.count)
	}
}

func TestEveryRememberedValueCanBeFound(t *testing.T) {
	vs := newValues(&State{})
	vs.Sent.Limit = 2
	turned := vs.Sent.turned
	vs.Sent.turned = func(bool) { turned(false) }
	var values []string
	for n := range 9 {
		values = append(values, distinct.KeyOf(strings.Repeat("x", n)).String())
		vs.add(distinct.KeyOf(values[n]), values[n], Value{})
		for _, value := range values {
			found := false
			vs.findIn(value, func(distinct.Key, string) { found = true })
			if vs.Sent.Has(distinct.KeyOf(value)) && !found {
				t.Fatalf("after %d values, %s is remembered and cannot be found", n+1, value)
			}
		}
	}
}

func FuzzWordsWithDigits(f *testing.F) {
	f.Add("1 note-7, no:digit?here at all;é9_x ٣ \xff2\xc3 and a long stretch of words before 42")
	f.Fuzz(func(t *testing.T, text string) {
		var got []string
		for word, rest := cutWordWithDigit(text); word != ""; word, rest = cutWordWithDigit(rest) {
			got = append(got, word)
		}
		words := strings.FieldsFunc(text, func(r rune) bool { return !unicode.IsLetter(r) && !unicode.IsDigit(r) && r != '-' && r != '_' })
		if want := slices.DeleteFunc(words, func(word string) bool { return !strings.ContainsAny(word, "0123456789") }); !slices.Equal(got, want) {
			t.Errorf("got %q, want %q", got, want)
		}
	})
}
