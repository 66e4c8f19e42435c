package track

// How many entries each kind of table keeps at least, and at most twice over.
// docs/limits.md states these.
const (
	KeepValues = 1 << 20 // values sent, and values shown
	KeepThings = 1 << 18 // sessions, tasks, resources, event ids, credentials
	KeepRecent = 1 << 14 // what matters only for a short while
)

// A half of a table may keep MaxHeld bytes of calls in memory, beyond smallCall bytes of each.
const (
	MaxHeld   = 32 << 20
	smallCall = 2 << 10
)

// Excess returns how much of an entry's size counts against MaxHeld.
func Excess(size int) int { return max(0, size-smallCall) }

// Table is a map of bounded size. When it is full it forgets the half that was
// written longest ago.
type Table[K comparable, V any] struct {
	fresh, stale map[K]V
	// Limit is the size of each half.
	Limit int
	// held counts the bytes of calls that have been put into entries since the last turn.
	held int
	// Forgot says that an entry has been forgotten.
	Forgot bool
	// turned, if set, is called when the fresh half becomes the stale one, with
	// whether that cost any entries.
	turned func(forgot bool)
}

// Recent returns a table for what no verdict rests on, or whose user asks Forgot.
func Recent[K comparable, V any]() *Table[K, V] { return &Table[K, V]{Limit: KeepRecent} }

// Remember returns a table whose forgetting is a gap in the classes given.
func Remember[K comparable, V any](a *State, limit int, what string, classes ...string) *Table[K, V] {
	return &Table[K, V]{Limit: limit, turned: doubtForgetting(a, what, classes)}
}

func doubtForgetting(a *State, what string, classes []string) func(forgot bool) {
	return func(forgot bool) {
		if forgot {
			a.listener.Doubt(Forgotten(what, classes...))
		}
	}
}

// Get returns the entry for a key.
func (m *Table[K, V]) Get(key K) (V, bool) {
	value, ok := m.fresh[key]
	if !ok && m.stale != nil {
		value, ok = m.stale[key]
	}
	return value, ok
}

// Has reports whether a key has an entry.
func (m *Table[K, V]) Has(key K) bool {
	_, ok := m.Get(key)
	return ok
}

// Put writes an entry.
func (m *Table[K, V]) Put(key K, value V) {
	if len(m.fresh) >= m.Limit {
		m.turn()
	}
	if m.fresh == nil {
		m.fresh = map[K]V{}
	}
	m.fresh[key] = value
	if m.stale != nil {
		delete(m.stale, key)
	}
}

// PutSized writes an entry that keeps some bytes of a message in memory.
func (m *Table[K, V]) PutSized(key K, value V, size int) {
	m.count(size)
	m.Put(key, value)
}

// Hold returns a call that is about to be kept in an entry, having counted its size.
func (m *Table[K, V]) Hold(c *Call) *Call {
	m.count(c.size())
	return c
}

func (m *Table[K, V]) count(size int) {
	if m.held += Excess(size); m.held > MaxHeld {
		m.turn()
	}
}

func (m *Table[K, V]) turn() {
	forgot := len(m.stale) > 0
	m.fresh, m.stale, m.held, m.Forgot = nil, m.fresh, 0, m.Forgot || forgot
	if m.turned != nil {
		m.turned(forgot)
	}
}

// update changes an entry without making it any younger.
func (m *Table[K, V]) update(key K, value V) {
	if _, ok := m.fresh[key]; ok {
		m.fresh[key] = value
	} else if _, ok := m.stale[key]; ok {
		m.stale[key] = value
	}
}

// Remove takes an entry out.
func (m *Table[K, V]) Remove(key K) {
	delete(m.fresh, key)
	delete(m.stale, key)
}

// Obtain returns the entry for a key, which it makes if there is none.
func Obtain[K comparable, V any](m *Table[K, *V], key K) *V {
	if value := m.fresh[key]; value != nil {
		return value
	}
	value := m.stale[key]
	if value == nil {
		value = new(V)
	}
	m.Put(key, value)
	return value
}

// PerUser is a key that belongs to one user.
type PerUser[K comparable] struct {
	key K
	by  *User
}

// KeyFor returns a user's own key.
func KeyFor[K comparable](key K, u *User) PerUser[K] { return PerUser[K]{key, u} }

// Forgotten is the gap that a full table leaves.
func Forgotten(what string, classes ...string) Doubt {
	return Doubt{Cause: "the run held more " + what + " than can be kept, and the oldest were forgotten", Fix: "split it into shorter runs", Affects: classes}
}
