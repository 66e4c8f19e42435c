package traffic

import (
	"encoding/base64"
	"encoding/binary"
	"hash/maphash"
	"slices"
	"strconv"
	"strings"
	"sync"
)

// minSecret is the length of the shortest secret that is looked for in text.
// Shorter ones, such as a test server's "Bearer bob", match by chance.
const minSecret = 8

// vocabulary is text that analysis depends on, or that a broken client sends for
// a token. Taking a piece of it for a secret would blank it out of every message.
const vocabulary = `[credential: [session: [redacted] undefined REDACTED password anonymous
notifications/resources/updated notifications/resources/list_changed notifications/tools/list_changed
notifications/progress notifications/message notifications/cancelled notifications/initialized notifications/tasks/status
notifications/subscriptions/acknowledged subscriptions/listen resources/subscribe resources/unsubscribe resources/read
resources/list resources/templates/list tools/call tools/list prompts/get prompts/list completion/complete server/discover
tasks/get tasks/list tasks/result tasks/update tasks/cancel elicitation/create sampling/createMessage
progressToken requestState structuredContent arguments contents resultType input_required inputRequests inputResponses
cacheScope nextCursor protocolVersion capabilities resourceSubscriptions io.modelcontextprotocol/subscriptionId`

func isVocabulary(text string) bool { return strings.Contains(vocabulary, text) }

// index finds known secrets in text, in a time that does not depend on how many
// there are. A secret is filed under its tail, its last eight bytes. Wherever a
// tail lies, one of its four runs of five bytes starts at a multiple of four, so
// only those positions are tested, against a Bloom filter of the runs. A tail then
// gives the lengths to try, and a hash of that stretch decides.
type index struct {
	mu      sync.RWMutex
	filter  []uint64
	stale   int // tails removed since the filter was built
	lengths map[uint64][]lengthCount
	matches map[uint64]match
	seed    maphash.Seed
}

type lengthCount struct{ length, count int32 }

// form is one way in which a secret can be written.
type form struct {
	tail, hash uint64
	length     int32
}

// match is what a form stands for. In base64, the characters before and after
// it mix the secret's bits with its neighbours', and are replaced with it.
type match struct {
	entry         *entry
	before, after uint8
	// alone is set for a short value that nobody presented, which counts only as a word of its own.
	alone bool
}

func (x *index) add(e *entry, presented bool) {
	if !presented && isWord(e.secret) || len(e.secret) < minSecret || isVocabulary(e.secret) {
		return
	}
	x.mu.Lock()
	defer x.mu.Unlock()
	if x.matches == nil {
		x.lengths, x.matches, x.seed = map[uint64][]lengthCount{}, map[uint64]match{}, maphash.MakeSeed()
		x.rebuild()
	}
	x.removeLocked(e)
	x.addForm(e.secret, match{entry: e, alone: !presented && len(e.secret) < 16})
	if e.session != "" {
		return
	}
	x.addForm(strings.ReplaceAll(e.secret, " ", "+"), match{entry: e})
	for escaped, depth := e.secret, 0; depth < 2 && strings.ContainsAny(escaped, "\"\\\n\r\t"); depth++ {
		escaped = strconv.Quote(escaped)
		escaped = escaped[1 : len(escaped)-1]
		x.addForm(escaped, match{entry: e})
	}
	for lead := range 3 {
		shifted := append(make([]byte, lead, lead+len(e.secret)), e.secret...)
		from, to := (lead*8+5)/6, len(shifted)*8/6
		m := match{entry: e, before: uint8(from), after: uint8(-to & 3)}
		x.addForm(base64.RawStdEncoding.EncodeToString(shifted)[from:to], m)
		x.addForm(base64.RawURLEncoding.EncodeToString(shifted)[from:to], m)
	}
	if len(x.lengths)+x.stale > len(x.filter) {
		x.rebuild()
	}
}

func tailOf(text string) uint64 {
	return binary.LittleEndian.Uint64([]byte(text[len(text)-8:]))
}

func (x *index) addForm(text string, m match) {
	f := form{tail: tailOf(text), hash: maphash.String(x.seed, text), length: int32(len(text))}
	if old, taken := x.matches[f.hash]; taken {
		// A credential outranks a session id of the same text.
		if old.entry.session == "" || m.entry.session != "" {
			return
		}
		x.removeLocked(old.entry)
	}
	x.matches[f.hash] = m
	m.entry.forms = append(m.entry.forms, f)
	counts := x.lengths[f.tail]
	if i := slices.IndexFunc(counts, func(c lengthCount) bool { return c.length == f.length }); i >= 0 {
		counts[i].count++
		return
	}
	x.lengths[f.tail] = append(counts, lengthCount{f.length, 1})
	x.mark(f.tail)
}

func (x *index) remove(e *entry) {
	x.mu.Lock()
	defer x.mu.Unlock()
	x.removeLocked(e)
	if len(x.lengths)+x.stale > len(x.filter) {
		x.rebuild()
	}
}

func (x *index) removeLocked(e *entry) {
	for _, f := range e.forms {
		delete(x.matches, f.hash)
		counts := x.lengths[f.tail]
		i := slices.IndexFunc(counts, func(c lengthCount) bool { return c.length == f.length })
		if counts[i].count--; counts[i].count > 0 {
			continue
		}
		if x.lengths[f.tail] = slices.Delete(counts, i, i+1); len(counts) == 1 {
			delete(x.lengths, f.tail)
			x.stale++
		}
	}
	e.forms = nil
}

func (x *index) rebuild() {
	size := 2048
	for 2*size < 3*len(x.lengths) {
		size *= 2
	}
	x.filter, x.stale = make([]uint64, size), 0
	for tail := range x.lengths {
		x.mark(tail)
	}
}

func (x *index) mark(tail uint64) {
	for offset := range 4 {
		h := hashRun(tail >> (8 * offset))
		x.filter[int(h>>26)&(len(x.filter)-1)] |= 1<<(h>>58) | 1<<(h>>52&63) | 1<<(h>>46&63)
	}
}

// hashRun hashes the five low bytes of run.
func hashRun(run uint64) uint64 { return run << 24 >> 24 * 0x9e3779b97f4a7c15 }

// scan calls found for each known secret in text. It gives up, and returns
// false, on text that nearly matches so often that the search would stall.
func (x *index) scan(text string, found func(start, end int, e *entry)) bool {
	// The lock is taken by the window, so that a huge message holds up no one.
	const window = 64 << 10
	budget := 1<<20 + 64*len(text)
	for from := 0; from < len(text) && budget >= 0; from += window {
		x.mu.RLock()
		part := text[:min(from+window+4, len(text))]
		for at := nextHit(x.filter, part, from); at >= 0 && budget >= 0; at = nextHit(x.filter, part, at+4) {
			for end := max(at+5, 8); end <= min(at+8, len(text)); end++ {
				budget -= x.endingAt(text, end, found)
			}
		}
		x.mu.RUnlock()
	}
	return budget >= 0
}

// nextHit is the hot loop, kept apart so that it stays in registers.
func nextHit(filter []uint64, text string, from int) int {
	if len(filter) == 0 {
		return -1
	}
	for at := from; at+5 <= len(text); at += 4 {
		r := text[at : at+5]
		h := hashRun(uint64(uint32(r[0])|uint32(r[1])<<8|uint32(r[2])<<16|uint32(r[3])<<24) | uint64(r[4])<<32)
		if word := filter[int(h>>26)&(len(filter)-1)]; word&(1<<(h>>58)) != 0 && word&(1<<(h>>52&63)) != 0 && word&(1<<(h>>46&63)) != 0 {
			return at
		}
	}
	return -1
}

// endingAt reports the secrets that end at a position, and returns how many bytes it hashed.
func (x *index) endingAt(text string, end int, found func(start, end int, e *entry)) (cost int) {
	for _, c := range x.lengths[tailOf(text[:end])] {
		start := end - int(c.length)
		if start < 0 {
			continue
		}
		cost += int(c.length)
		if m, ok := x.matches[maphash.String(x.seed, text[start:end])]; ok && !m.isChance(text, start, end) {
			start, end := m.widen(text, start, end)
			found(start, end, m.entry)
		}
	}
	return cost
}

func (m match) isChance(text string, start, end int) bool {
	s := search{text: text}
	return m.alone && (!s.startsWord(start) || end < len(text) && isBase64URL(text[end]))
}

func (m match) widen(text string, start, end int) (int, int) {
	for n := m.before; n > 0 && start > 0 && isBase64(text[start-1]); n-- {
		start--
	}
	for n := m.after; n > 0 && end < len(text) && isBase64(text[end]); n-- {
		end++
	}
	return start, end
}
