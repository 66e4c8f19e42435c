package analyzers

import (
	"encoding/json"
	"hash/crc32"
	"maps"
	"math/rand/v2"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/crosstalk/crosstalk/analyzers/internal/check"
	"github.com/crosstalk/crosstalk/internal/distinct"
	"github.com/crosstalk/crosstalk/proxy/traffic"
	"github.com/crosstalk/crosstalk/rules"
	"github.com/tidwall/gjson"
)

// The properties here are checked for every scenario of the package.

func seeded(name string, round uint64) *rand.Rand {
	return rand.New(rand.NewPCG(uint64(crc32.ChecksumIEEE([]byte(name))), round))
}

func replay(policy rules.Policy, events []*traffic.Event) *Result {
	s := newScript(policy)
	for _, e := range events {
		s.audit.Observe(e)
	}
	return s.audit.Result()
}

// checkOrderOfChecks shuffles the list of checks, which must change nothing.
func checkOrderOfChecks(t *testing.T, sc scenario, want *Result, events []traffic.Event) {
	t.Helper()
	listed := slices.Clone(check.All)
	defer func() { check.All = listed }()
	for round := range uint64(3) {
		check.All = slices.Clone(listed)
		seeded(sc.name, round).Shuffle(len(listed), func(i, j int) { check.All[i], check.All[j] = check.All[j], check.All[i] })
		if got := replay(sc.policy, each(events, func(e traffic.Event) *traffic.Event { return &e })); !reflect.DeepEqual(got, want) {
			t.Errorf("shuffle %d changes the report:\n got %+v\nwant %+v", round, got, want)
		}
	}
}

// checkHiddenValues redacts the scenario's values, as the recorder does once it has taken them for
// secrets. From the start, that changes no finding. From a later event, two messages that were
// the same may differ. So a finding may go, and the run may end in doubt; but no finding comes, and no leak is cleared.
func checkHiddenValues(t *testing.T, sc scenario, want *Result, events []traffic.Event) {
	t.Helper()
	if slices.ContainsFunc(events, func(e traffic.Event) bool {
		return strings.Count(string(e.Body), secret[:12]) > strings.Count(string(e.Body), secret)
	}) {
		return // the start of a hidden value is not followed
	}
	for from := 0; from < len(events); from += 1 + len(events)/12 {
		got := replay(sc.policy, each(events, func(e traffic.Event) *traffic.Event { return redacted(e, e.Seq > uint64(from)) }))
		surplus := slices.DeleteFunc(describe(got), func(f string) bool { return slices.Contains(describe(want), f) })
		doubted := from > 0 && got.Verdict == Inconclusive
		if got.Verdict != want.Verdict && !doubted || len(surplus) > 0 || from == 0 && len(got.Findings) != len(want.Findings) {
			t.Errorf("redacted after event %d, it is %s with %q, and not %s with %q", from, got.Verdict, describe(got), want.Verdict, describe(want))
			return
		}
	}
}

func redacted(e traffic.Event, known bool) *traffic.Event {
	for _, value := range []string{secret, secretB, id1, id2} {
		c := &traffic.Credential{Fingerprint: traffic.Fingerprint(value), Format: traffic.Opaque, Parts: []string{distinct.KeyOf(value).String()}}
		hide := func(text string) string {
			if !known || !strings.Contains(text, value) {
				return text
			}
			if !slices.Contains(e.Found, c) {
				e.Found = append(slices.Clone(e.Found), c)
			}
			return strings.ReplaceAll(text, value, c.Placeholder())
		}
		e.Body, e.Path, e.EventID, e.Headers = []byte(hide(string(e.Body))), hide(e.Path), hide(e.EventID), maps.Clone(e.Headers)
		for name, text := range e.Headers {
			e.Headers[name] = hide(text)
		}
		if e.Note != nil {
			e.Note = new(*e.Note)
			e.Note.Value, e.Note.URI = hide(e.Note.Value), hide(e.Note.URI)
		}
	}
	return &e
}

// checkOtherWords renames every tool, field and path and rewords the server's
// prose. That may raise or drop a question, and never makes or unmakes a leak.
func checkOtherWords(t *testing.T, sc scenario, want *Result, events []traffic.Event) {
	t.Helper()
	for round := range uint64(8) {
		d := newDisguise(seeded(sc.name, round), events)
		policy := sc.policy
		policy.Sharing.Private, policy.Sharing.Shared = each(policy.Sharing.Private, d.site), each(policy.Sharing.Shared, d.site)
		got := replay(policy, each(events, d.event))
		if got.Verdict == Leak && len(want.Findings) == 0 || want.Verdict == Leak && len(got.Findings) == 0 {
			t.Errorf("in other words (%v) the findings are %q, and not %q", d.words, describe(got), describe(want))
		}
	}
}

// Words that tempt a verdict, and words of other languages.
var vocabulary = strings.Fields(`list search find get read create open start delete remove share grant publish health ping me my self
	token handle session state cursor page next id path url forbidden denied permission error timeout cancelled success admin
	verweigert gespeichert Notizen abrufen introuvable supprimer partager guardado borrar 拒否 保存 готово запрещено`)

var plainWord = regexp.MustCompile(`[\pL\pN_-]+`)

// disguise maps words to others, the same way throughout a scenario.
type disguise struct {
	pool  []string
	words map[string]string
	// sent is all that users wrote, which the server can only repeat.
	sent string
}

func newDisguise(random *rand.Rand, events []traffic.Event) *disguise {
	d := &disguise{pool: slices.Clone(vocabulary), words: map[string]string{}}
	random.Shuffle(len(d.pool), func(i, j int) { d.pool[i], d.pool[j] = d.pool[j], d.pool[i] })
	for _, e := range events {
		if e.Kind == traffic.KindRequest {
			d.sent += gjson.GetBytes(e.Body, "[params.arguments.@values,result]").Raw
		}
	}
	return d
}

func (d *disguise) word(word string) string {
	if strings.ContainsAny(word, "0123456789") || len(word) > 16 || slices.Contains([]string{"alice", "bob", "carol", "subject", "credential"}, word) {
		return word
	}
	if d.words[word] == "" {
		n := len(d.words)
		d.words[word] = strings.Repeat(d.pool[n%len(d.pool)], 1+n/len(d.pool))
	}
	return d.words[word]
}

func (d *disguise) name(name string) string { return plainWord.ReplaceAllStringFunc(name, d.word) }

func (d *disguise) site(site string) string {
	if scheme, rest, ok := strings.Cut(site, ":"); ok {
		return scheme + ":" + d.name(rest)
	}
	return site
}

func (d *disguise) prose(text string) string {
	return plainWord.ReplaceAllStringFunc(text, func(word string) string {
		if strings.Contains(d.sent, word) {
			return word
		}
		return d.word(word)
	})
}

// value disguises a JSON value under a key. Own says that its keys are the server's, not the protocol's.
func (d *disguise) value(key string, v any, own, reply bool) any {
	switch v := v.(type) {
	case map[string]any:
		out := map[string]any{}
		for _, k := range slices.Sorted(maps.Keys(v)) {
			renamed := k
			if own {
				renamed = d.name(k)
			}
			out[renamed] = d.value(k, v[k], own || k == "arguments" || k == "structuredContent", reply)
		}
		return out
	case []any:
		return each(v, func(item any) any { return d.value(key, item, own, reply) })
	case string:
		switch {
		case strings.Contains(v, "://"):
			return d.site(v)
		case key == "name" && !own:
			return d.name(v)
		case reply && (own || key == "text" || key == "message"):
			return d.prose(v)
		}
	}
	return v
}

func (d *disguise) event(e traffic.Event) *traffic.Event {
	var body any
	if json.Unmarshal(e.Body, &body) == nil && !strings.Contains(string(e.Body), `"Result"`) {
		e.Body, _ = json.Marshal(d.value("", body, false, e.Kind != traffic.KindRequest))
	}
	if path, query, _ := strings.Cut(e.Path, "?"); e.Kind == traffic.KindUpstream {
		e.Path = d.name(path) + "?" + query
	}
	if e.Note != nil {
		e.Note = new(*e.Note)
		e.Note.URI, e.Note.Operation = d.site(e.Note.URI), d.site(e.Note.Operation)
	}
	return &e
}
