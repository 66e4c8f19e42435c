package analyzers

// How many entries each kind of table keeps at least, and at most twice over.
// docs/verdicts.md states these.
const (
	keepValues = 1 << 20 // values sent, and values shown
	keepThings = 1 << 18 // sessions, tasks, resources, event ids, credentials
	keepRecent = 1 << 14 // what matters only for a short while
)

// memo is a map of bounded size. When it is full it forgets the half that was
// written longest ago.
type memo[K comparable, V any] struct {
	fresh, stale map[K]V
	limit        int
	// turned, if set, is called when the fresh half becomes the stale one, with
	// whether that cost any entries.
	turned func(forgot bool)
}

func recent[K comparable, V any]() *memo[K, V] { return &memo[K, V]{limit: keepRecent} }

// remember returns a memo whose forgetting is a gap in the classes given.
func remember[K comparable, V any](a *state, limit int, what string, classes ...string) *memo[K, V] {
	return &memo[K, V]{limit: limit, turned: func(forgot bool) {
		if forgot {
			a.gap("the run held more "+what+" than can be kept, and the oldest were forgotten", "split it into shorter runs", classes...)
		}
	}}
}

func (m *memo[K, V]) get(key K) (V, bool) {
	value, ok := m.fresh[key]
	if !ok && m.stale != nil {
		value, ok = m.stale[key]
	}
	return value, ok
}

func (m *memo[K, V]) has(key K) bool {
	_, ok := m.get(key)
	return ok
}

func (m *memo[K, V]) put(key K, value V) {
	if len(m.fresh) >= m.limit {
		forgot := len(m.stale) > 0
		m.fresh, m.stale = nil, m.fresh
		if m.turned != nil {
			m.turned(forgot)
		}
	}
	if m.fresh == nil {
		m.fresh = map[K]V{}
	}
	m.fresh[key] = value
	if m.stale != nil {
		delete(m.stale, key)
	}
}

// update changes an entry without making it any younger.
func (m *memo[K, V]) update(key K, value V) {
	if _, ok := m.fresh[key]; ok {
		m.fresh[key] = value
	} else if _, ok := m.stale[key]; ok {
		m.stale[key] = value
	}
}

func (m *memo[K, V]) remove(key K) {
	delete(m.fresh, key)
	delete(m.stale, key)
}

// obtain returns the entry for a key, which it makes if there is none.
func obtain[K comparable, V any](m *memo[K, *V], key K) *V {
	if value := m.fresh[key]; value != nil {
		return value
	}
	value := m.stale[key]
	if value == nil {
		value = new(V)
	}
	m.put(key, value)
	return value
}

// held is a key that belongs to one user.
type held[K comparable] struct {
	key K
	by  *user
}
