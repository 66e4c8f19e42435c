package track

// How many entries each kind of table keeps at least, and at most twice over.
// docs/verdicts.md states these.
const (
	KeepValues = 1 << 20 // values sent, and values shown
	KeepThings = 1 << 18 // sessions, tasks, resources, event ids, credentials
	KeepRecent = 1 << 14 // what matters only for a short while
)

// Table is a map of bounded size. When it is full it forgets the half that was
// written longest ago.
type Table[K comparable, V any] struct {
	Fresh, stale map[K]V
	Limit        int
	// turned, if set, is called when the fresh half becomes the stale one, with
	// whether that cost any entries.
	turned func(forgot bool)
}

func Recent[K comparable, V any]() *Table[K, V] { return &Table[K, V]{Limit: KeepRecent} }

// Remember returns a memo whose forgetting is a gap in the classes given.
func Remember[K comparable, V any](a *State, limit int, what string, classes ...string) *Table[K, V] {
	return &Table[K, V]{Limit: limit, turned: func(forgot bool) {
		if forgot {
			a.gap("the run held more "+what+" than can be kept, and the oldest were forgotten", "split it into shorter runs", classes...)
		}
	}}
}

func (m *Table[K, V]) Get(key K) (V, bool) {
	value, ok := m.Fresh[key]
	if !ok && m.stale != nil {
		value, ok = m.stale[key]
	}
	return value, ok
}

func (m *Table[K, V]) Has(key K) bool {
	_, ok := m.Get(key)
	return ok
}

func (m *Table[K, V]) Put(key K, value V) {
	if len(m.Fresh) >= m.Limit {
		forgot := len(m.stale) > 0
		m.Fresh, m.stale = nil, m.Fresh
		if m.turned != nil {
			m.turned(forgot)
		}
	}
	if m.Fresh == nil {
		m.Fresh = map[K]V{}
	}
	m.Fresh[key] = value
	if m.stale != nil {
		delete(m.stale, key)
	}
}

// update changes an entry without making it any younger.
func (m *Table[K, V]) update(key K, value V) {
	if _, ok := m.Fresh[key]; ok {
		m.Fresh[key] = value
	} else if _, ok := m.stale[key]; ok {
		m.stale[key] = value
	}
}

func (m *Table[K, V]) Remove(key K) {
	delete(m.Fresh, key)
	delete(m.stale, key)
}

// Obtain returns the entry for a key, which it makes if there is none.
func Obtain[K comparable, V any](m *Table[K, *V], key K) *V {
	if value := m.Fresh[key]; value != nil {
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
