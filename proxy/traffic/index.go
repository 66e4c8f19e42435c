package traffic

import (
	"encoding/base64"
	"encoding/binary"
	"hash/maphash"
	"math"
	"math/bits"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/crosstalk/crosstalk/internal/scan"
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
// there are. A secret is filed under its tail, its last eight bytes. A filter says
// near where one may end, the tail gives the lengths to try, and a hash of that
// stretch decides.
type index struct {
	mu      sync.RWMutex
	short   runFilter
	long    runFilter
	lengths map[uint64][]lengthCount
	matches map[uint64]match
	seed    maphash.Seed
}

// A runFilter is a Bloom filter of the runs of bytes at the end of some forms. Of the
// last so many runs as its stride, one ends at a multiple of the stride wherever
// the form lies, so only those places are tested. Long forms allow a longer stride.
type runFilter struct {
	// run has the bits of eight bytes that count: those of the last five, or all.
	run    uint64
	stride int
	words  []uint64
	// forms counts those that it stands for, and marked those too that have been removed.
	forms, marked int
}

// minLong is the length of the shortest form in index.long.
const minLong = 31

type lengthCount struct{ length, count int32 }

// form is one way in which a secret can be written.
type form struct {
	// end has its last bytes, up to minLong, after zeros.
	end    [minLong]byte
	length int32
	hash   uint64
}

func (f *form) tail() uint64 { return binary.LittleEndian.Uint64(f.end[minLong-8:]) }

func (x *index) filterFor(length int32) *runFilter {
	if length >= minLong {
		return &x.long
	}
	return &x.short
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
		x.short, x.long = runFilter{run: math.MaxUint64 &^ (1<<24 - 1), stride: 4}, runFilter{run: math.MaxUint64, stride: minLong - 7}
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
	// A token may have 64 KiB, so its six forms in base64 share their memory.
	padded, encoded := append(make([]byte, 2, 2+len(e.secret)), e.secret...), make([]byte, base64.RawStdEncoding.EncodedLen(2+len(e.secret)))
	for lead := range 3 {
		shifted := padded[2-lead:]
		from, to := (lead*8+5)/6, len(shifted)*8/6
		for _, encoding := range [...]*base64.Encoding{base64.RawStdEncoding, base64.RawURLEncoding} {
			encoding.Encode(encoded, shifted)
			x.addForm(scan.View(encoded[from:to]), match{entry: e, before: uint8(from), after: uint8(-to & 3)})
		}
	}
}

func (x *index) addForm(text string, m match) {
	f := form{hash: maphash.String(x.seed, text), length: int32(len(text))}
	copy(f.end[max(0, minLong-len(text)):], text[max(0, len(text)-minLong):])
	if old, taken := x.matches[f.hash]; taken {
		// A credential outranks a session id of the same text.
		if old.entry.session == "" || m.entry.session != "" {
			return
		}
		x.removeLocked(old.entry)
	}
	x.matches[f.hash] = m
	m.entry.forms = append(m.entry.forms, f)
	filter := x.filterFor(f.length)
	if filter.forms++; filter.hasRoom() {
		filter.mark(&f)
	} else {
		x.rebuild(filter)
	}
	counts := x.lengths[f.tail()]
	if i := slices.IndexFunc(counts, func(c lengthCount) bool { return c.length == f.length }); i >= 0 {
		counts[i].count++
		return
	}
	x.lengths[f.tail()] = append(counts, lengthCount{f.length, 1})
}

func (x *index) remove(e *entry) {
	x.mu.Lock()
	defer x.mu.Unlock()
	x.removeLocked(e)
}

func (x *index) removeLocked(e *entry) {
	for _, f := range e.forms {
		delete(x.matches, f.hash)
		x.filterFor(f.length).forms--
		counts := x.lengths[f.tail()]
		i := slices.IndexFunc(counts, func(c lengthCount) bool { return c.length == f.length })
		if counts[i].count--; counts[i].count > 0 {
			continue
		}
		if x.lengths[f.tail()] = slices.Delete(counts, i, i+1); len(counts) == 1 {
			delete(x.lengths, f.tail())
		}
	}
	e.forms = nil
}

// runsPerWord is how full a filter gets.
const runsPerWord = 4

func (r *runFilter) hasRoom() bool { return r.marked*r.stride < runsPerWord*len(r.words) }

// rebuild sizes a filter for its forms and half as many again, and drops those that were removed.
func (x *index) rebuild(r *runFilter) {
	size := 2048
	for 2*runsPerWord*size < 3*r.forms*r.stride {
		size *= 2
	}
	r.words, r.marked = make([]uint64, size), 0
	for hash, m := range x.matches {
		for i := range m.entry.forms {
			if f := &m.entry.forms[i]; f.hash == hash && x.filterFor(f.length) == r {
				r.mark(f)
			}
		}
	}
}

func (r *runFilter) mark(f *form) {
	r.marked++
	for end := minLong; end > minLong-r.stride; end-- {
		h := hashRun(binary.LittleEndian.Uint64(f.end[end-8:]) & r.run)
		r.words[int(h>>26)&(len(r.words)-1)] |= 1<<(h>>58) | 1<<(h>>52&63) | 1<<(h>>46&63)
	}
}

func hashRun(run uint64) uint64 {
	upper, lower := bits.Mul64(run, 0x9e3779b97f4a7c15)
	return upper ^ lower
}

// scan calls found for each known secret in text. It gives up, and returns
// false, on text that nearly matches so often that the search would stall.
func (x *index) scan(text string, found func(start, end int, e *entry)) bool {
	// The lock is taken by the window, so that a huge message holds up no one.
	const window = 48 << 10 // a multiple of each stride
	budget := 1<<20 + 64*len(text)
	for from := 8; from <= len(text) && budget >= 0; from += window {
		x.mu.RLock()
		part := text[:min(from+window-1, len(text))]
		for _, r := range [...]*runFilter{&x.short, &x.long} {
			for at := r.nextHit(part, from); at >= 0 && budget >= 0; at = r.nextHit(part, at+r.stride) {
				for end := at; end < at+r.stride && end <= len(text); end++ {
					budget -= x.endingAt(r, text, end, found)
				}
			}
		}
		x.mu.RUnlock()
	}
	return budget >= 0
}

// nextHit returns the end of the next run that the filter may hold, or -1. It is the
// hot loop, kept apart so that it stays in registers.
func (r *runFilter) nextHit(text string, end int) int {
	words, run, stride := r.words, r.run, r.stride
	if r.forms == 0 || len(words) == 0 {
		return -1
	}
	for ; end <= len(text); end += stride {
		h := hashRun(scan.Load(text[end-8:end]) & run)
		if word := words[int(h>>26)&(len(words)-1)]; word>>(h>>58)&(word>>(h>>52&63))&1 != 0 && word&(1<<(h>>46&63)) != 0 {
			return end
		}
	}
	return -1
}

// endingAt reports a filter's secrets that end at a position, and returns how many bytes it hashed.
func (x *index) endingAt(r *runFilter, text string, end int, found func(start, end int, e *entry)) (cost int) {
	for _, c := range x.lengths[scan.Load(text[end-8:end])] {
		start := end - int(c.length)
		if start < 0 || x.filterFor(c.length) != r {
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
