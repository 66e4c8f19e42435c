package traffic

import (
	"math"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/golang-lru/v2/simplelru"
)

const (
	maxKnown      = 32768
	maxKnownBytes = 32 << 20
)

// known remembers the secrets of a run: those in the config for good, and of the
// others the most recently used.
type known struct {
	index  index
	forgot atomic.Bool // a live credential was evicted, and no gap says so yet

	mu       sync.Mutex
	pinned   map[string]*entry
	recent   *simplelru.LRU[string, *entry]
	sessions *simplelru.LRU[string, *entry]
	bytes    int
	lossy    bool
	epoch    atomic.Uint64 // counts changes to the trusted keys
}

// entry is one secret.
type entry struct {
	secret string
	// session is the fingerprint of a session id, which is hidden but is no credential.
	session string
	label   atomic.Pointer[label]
	reading atomic.Pointer[reading]
	// owner is the credential that this secret is a part of, as a password is of Basic.
	owner atomic.Pointer[Credential]

	forms []form // guarded by the index
}

type label struct {
	name string
	id   Identity
}

// reading is a Credential, with what decides when it has to be made anew.
type reading struct {
	*Credential
	epoch uint64
	at    time.Time
	label *label
}

func newKnown() *known {
	k := &known{pinned: map[string]*entry{}}
	// The sizes are positive, so there is no error.
	k.recent, _ = simplelru.NewLRU[string, *entry](math.MaxInt, nil)
	k.sessions, _ = simplelru.NewLRU(maxKnown/2, func(_ string, e *entry) { k.index.remove(e) })
	return k
}

func (k *known) outdate() { k.epoch.Add(1) }

// find returns the entry for a secret, or nil.
func (k *known) find(secret string) *entry {
	k.mu.Lock()
	defer k.mu.Unlock()
	return k.findLocked(secret)
}

func (k *known) findLocked(secret string) *entry {
	if e, ok := k.recent.Get(secret); ok {
		return e
	}
	return k.pinned[secret]
}

// learn returns the entry for a secret, which is redacted from then on.
func (k *known) learn(secret string) *entry {
	k.mu.Lock()
	defer k.mu.Unlock()
	if e := k.findLocked(secret); e != nil {
		return e
	}
	e := &entry{secret: strings.Clone(secret)}
	if len(secret) > maxToken {
		return e
	}
	k.index.add(e)
	k.recent.Add(e.secret, e)
	k.bytes += len(secret)
	for k.recent.Len() > maxKnown || k.bytes > maxKnownBytes {
		k.evict()
	}
	return e
}

func (k *known) evict() {
	_, e, _ := k.recent.RemoveOldest()
	k.bytes -= len(e.secret)
	k.index.remove(e)
	// A JWT is still found by its shape; only its encoded forms are lost, which
	// is of no account once it has expired or if it names nobody.
	if c := e.reading.Load(); c != nil && c.Format != Opaque && (!c.Identity.Known() || c.Expires != 0 && c.Expires < time.Now().Unix()) {
		return
	}
	if !k.lossy {
		k.lossy = true
		k.forgot.Store(true)
	}
}

// pin is learn for a secret that is never forgotten.
func (k *known) pin(secret string) *entry {
	k.mu.Lock()
	defer k.mu.Unlock()
	e := k.findLocked(secret)
	if e == nil {
		e = &entry{secret: secret}
		k.index.add(e)
	} else if k.recent.Remove(secret) {
		k.bytes -= len(secret)
	}
	k.pinned[e.secret] = e
	return e
}

// minSession keeps a counter or a word that serves as a session id from being
// replaced wherever it occurs.
const minSession = 16

// session returns the fingerprint of a session id, which is hidden from then on.
func (k *known) session(id string) string {
	if len(id) < minSession || len(id) > 1024 {
		return Fingerprint(id)
	}
	k.mu.Lock()
	defer k.mu.Unlock()
	e, ok := k.sessions.Get(id)
	if !ok {
		e = &entry{secret: strings.Clone(id), session: Fingerprint(id)}
		k.index.add(e)
		k.sessions.Add(e.secret, e)
	}
	return e.session
}
