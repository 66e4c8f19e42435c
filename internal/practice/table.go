package practice

import "sync"

// table is a map that is safe for concurrent use.
type table[K comparable, V any] struct{ m sync.Map }

func (t *table[K, V]) put(key K, value V) { t.m.Store(key, value) }

func (t *table[K, V]) get(key K) (V, bool) {
	found, _ := t.m.Load(key)
	value, ok := found.(V)
	return value, ok
}

func (t *table[K, V]) all(yield func(K, V) bool) {
	t.m.Range(func(key, value any) bool { return yield(key.(K), value.(V)) })
}
