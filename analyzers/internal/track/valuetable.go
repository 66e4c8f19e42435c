package track

import (
	"math/bits"
	"math/rand/v2"

	"github.com/crosstalk/crosstalk/internal/distinct"
	"github.com/crosstalk/crosstalk/internal/scan"
)

// ValueTable is a [Table] from keys to values, built for replies that bring a thousand
// new ones each. Adding a key changes one word at a random place and writes two in sequence,
// none of which the garbage collector reads. Keys that come with the same value share it.
type ValueTable struct {
	fresh, stale valueHalf
	// Limit is the size of each half, at most KeepValues.
	Limit int
	// turned is called when the fresh half becomes the stale one, with whether that cost any entries.
	turned func(forgot bool)
}

func rememberValues(a *State, what string, classes ...string) *ValueTable {
	return &ValueTable{Limit: KeepValues, turned: doubtForgetting(a, what, classes)}
}

// valueHalf is a hash table that chains the keys of each home.
type valueHalf struct {
	// A home has the number of its last entry in its low bits, and above them the marks
	// of all its keys. So that word alone tells of nearly every new key that it is new.
	homes   []uint64
	entries pile[valueEntry]
	values  pile[Value]
	// rewritten counts the entries of a stale half that the fresh one has too.
	rewritten uint32
	// common is the number of the last value that several keys may have.
	common uint32
}

const (
	numberWidth = 21 // for 1 to KeepValues
	numberBits  = 1<<numberWidth - 1
	keysPerHome = 4
)

type valueEntry struct {
	key distinct.Key
	// before is the number of the home's previous entry, or 0.
	value, before uint32
}

// unshared is set in valueEntry.value if no other key has that value, and it can be changed in place.
const unshared = 1 << 31

// scatter is odd, and unknown to a server that might choose values with one home.
var scatter = rand.Uint64() | 1

func (h *valueHalf) home(key distinct.Key) *uint64 {
	home, _ := bits.Mul64(uint64(key)*scatter, uint64(len(h.homes)))
	return &h.homes[home]
}

// marks has four bits above a home's number for each way in which a key can end.
var marks = func() (table [1 << 10]uint64) {
	for i := range table {
		for bits.OnesCount64(table[i]) < 4 {
			table[i] |= 1 << (numberWidth + rand.IntN(64-numberWidth))
		}
	}
	return table
}()

func marksOf(key distinct.Key) uint64 { return marks[key%distinct.Key(len(marks))] }

func (h *valueHalf) mayHave(key distinct.Key) bool {
	return len(h.homes) > 0 && marksOf(key)&^*h.home(key) == 0
}

// find returns a key's entry, or nil.
func (h *valueHalf) find(key distinct.Key) *valueEntry {
	if !h.mayHave(key) {
		return nil
	}
	for number := uint32(*h.home(key) & numberBits); number != 0; {
		e := h.entries.at(number)
		if e.key == key {
			return e
		}
		number = e.before
	}
	return nil
}

// link makes an entry the last of its key's home, and returns the number of the one that was.
func (h *valueHalf) link(key distinct.Key, number uint32) (before uint32) {
	home := h.home(key)
	before, *home = uint32(*home&numberBits), *home&^numberBits|marksOf(key)|uint64(number)
	return before
}

// grow takes few steps, since each goes over every key. They lead to just the room for KeepValues.
func (h *valueHalf) grow() {
	h.homes = make([]uint64, max(KeepValues/keysPerHome>>8, len(h.homes)<<4))
	clear(h.homes) // a page that is read before it is written faults twice
	for number := uint32(1); number <= h.entries.count; number++ {
		e := h.entries.at(number)
		e.before = h.link(e.key, number)
	}
}

// take adds a key that the half does not have.
func (h *valueHalf) take(key distinct.Key, v Value) {
	if int(h.entries.count) == keysPerHome*len(h.homes) {
		h.grow()
	}
	if h.common == 0 || *h.values.at(h.common) != v {
		h.common = h.values.add(v)
	}
	h.entries.add(valueEntry{key, h.common, h.link(key, h.entries.count+1)})
}

// change gives an entry another value. However often that is done, it adds at most one.
func (h *valueHalf) change(e *valueEntry, v Value) {
	if old := h.values.at(e.value &^ unshared); e.value&unshared != 0 {
		*old = v
	} else if *old != v {
		e.value = h.values.add(v) | unshared
	}
}

// locate returns the entry for a key, or nil, and the half that has it.
func (t *ValueTable) locate(key distinct.Key) (*valueEntry, *valueHalf) {
	if e := t.fresh.find(key); e != nil {
		return e, &t.fresh
	}
	return t.stale.find(key), &t.stale
}

// Get returns the entry for a key.
func (t *ValueTable) Get(key distinct.Key) (Value, bool) {
	if e, h := t.locate(key); e != nil {
		return *h.values.at(e.value &^ unshared), true
	}
	return Value{}, false
}

// Has reports whether a key has an entry.
func (t *ValueTable) Has(key distinct.Key) bool {
	return t.fresh.mayHave(key) && t.fresh.find(key) != nil || t.stale.mayHave(key) && t.stale.find(key) != nil
}

// Put writes an entry.
func (t *ValueTable) Put(key distinct.Key, v Value) {
	t.makeRoom()
	if e := t.fresh.find(key); e != nil {
		t.fresh.change(e, v)
		return
	}
	if t.fresh.take(key, v); t.stale.find(key) != nil {
		t.stale.rewritten++
	}
}

// add writes an entry if its key has none, and reports whether it did.
func (t *ValueTable) add(key distinct.Key, v Value) bool {
	if t.Has(key) {
		return false
	}
	t.makeRoom()
	t.fresh.take(key, v)
	return true
}

func (t *ValueTable) makeRoom() {
	if int(t.fresh.entries.count) >= t.Limit {
		t.turn()
	}
}

func (t *ValueTable) turn() {
	forgot := t.stale.entries.count > t.stale.rewritten
	t.fresh, t.stale = valueHalf{}, t.fresh
	t.turned(forgot)
}

// update changes an entry without making it any younger.
func (t *ValueTable) update(key distinct.Key, v Value) {
	if e, h := t.locate(key); e != nil {
		h.change(e, v)
	}
}

// expect says that a key will soon be added, so that its home is fetched meanwhile.
func (t *ValueTable) expect(key distinct.Key) {
	if len(t.fresh.homes) > 0 {
		scan.Prefetch(t.fresh.home(key))
	}
}

// addRun is add for the unsent ids at the start of a list, and returns how many it took. It stops
// at one that needs more than its home and a place on the current page, so its loop calls nothing.
func (t *ValueTable) addRun(sightings []sighting, v Value) int {
	h := &t.fresh
	if h.common == 0 || *h.values.at(h.common) != v {
		return 0
	}
	count := int(h.entries.count)
	room := min(len(sightings), pageItems-1-count%pageItems, keysPerHome*len(h.homes)-count, t.Limit-count)
	page, added := h.entries.pages[count/pageItems], 0
	for ; added < room; added++ {
		key, number := sightings[added].key, uint32(count+added+1)
		if !sightings[added].isUnsent || h.mayHave(key) || t.stale.mayHave(key) {
			break
		}
		page[number%pageItems] = valueEntry{key, h.common, h.link(key, number)}
	}
	h.entries.count += uint32(added)
	return added
}

// A pile is a list that grows without being copied. Its items are numbered from 1.
type pile[T any] struct {
	pages []*[pageItems]T
	count uint32
}

const pageItems = 256

func (p *pile[T]) at(number uint32) *T { return &p.pages[number/pageItems][number%pageItems] }

func (p *pile[T]) add(item T) (number uint32) {
	if p.count++; int(p.count/pageItems) == len(p.pages) {
		p.pages = append(p.pages, new([pageItems]T))
	}
	*p.at(p.count) = item
	return p.count
}
