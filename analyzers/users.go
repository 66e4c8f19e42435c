package analyzers

import (
	"cmp"
	"maps"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/crosstalk/crosstalk/proxy/traffic"
)

const maxUsers = 1 << 16

// user is an identity and what it has been doing. A nil *user is a caller whose
// credential names nobody that we can tell: nothing is concluded about one.
type user struct {
	id traffic.Identity
	// name is unique in the run; label is the same from run to run.
	name, label string
	// names holds, in lower case, all that a URI or an upstream may call the user.
	names   []string
	group   string
	trusted bool
	// spare marks a user that a probe minted for one step, named as in alice+new.
	spare bool

	accepted int
	// unread says that one of the user's requests could not be read.
	unread bool
	// stores says that the user has sent a value of their own.
	stores bool
	// turnedAway is what became of the last request of a user who has never been
	// accepted, and refused says that it was a refusal.
	turnedAway string
	refused    bool
	// credential is the one last presented.
	credential *traffic.Credential

	// open holds the requests that await a reply, listening streams apart.
	open []*call
	// lastCall is the last tool call's place in the stream, and lastEnd is when
	// the last request of any kind ended.
	lastCall uint64
	lastEnd  time.Time
	origins  map[originKey]*origin
}

// known reports whether the user is somebody.
func (u *user) known() bool { return u != nil && u.id.Known() }

func (u *user) String() string {
	if u == nil {
		return "an unidentified caller"
	}
	return u.name
}

// goesBy reports whether the user has a name, in any case.
func (u *user) goesBy(name string) bool {
	return u != nil && slices.ContainsFunc(u.names, func(own string) bool { return strings.EqualFold(own, name) })
}

// namedIn reports whether one of the user's names stands in a text as a word.
// Names that are short enough to occur by chance do not count.
func (u *user) namedIn(text string) bool {
	if !u.known() {
		return false
	}
	text = strings.ToLower(text)
	return slices.ContainsFunc(u.names, func(name string) bool { return telling(name) && hasWord(text, name) })
}

func telling(name string) bool {
	return len(name) >= 3 && (len(name) >= 6 || strings.Trim(name, "0123456789") != "")
}

// mayReceive reports whether the user may have what is the owner's.
func (u *user) mayReceive(owner *user) bool {
	return u != nil && owner != nil && (u == owner || u.trusted || u.group != "" && u.group == owner.group)
}

// users tells callers apart.
type users struct {
	known  *state
	byID   map[traffic.Identity]*user
	byName map[string][]*user
	taken  map[string]bool
	all    []*user
	// nobody stands for every caller without a credential, or with a forged one.
	nobody *user
	// presented holds every credential that a client presented, by fingerprint.
	presented *memo[string, presentation]
	// anonymous counts the accepted requests that had no credential.
	anonymous int
}

type presentation struct {
	by         *user
	credential *traffic.Credential
	seq        uint64
}

func newUsers(a *state) users {
	return users{
		known: a, byID: map[traffic.Identity]*user{}, byName: map[string][]*user{}, taken: map[string]bool{},
		nobody:    &user{name: "a caller with no valid credential"},
		presented: remember[string, presentation](a, keepThings, "credentials", "delegation", "credential"),
	}
}

// declare makes the users that the policy names in full, so that a URI can be
// known as theirs before they call.
func (us *users) declare() {
	names := us.known.policy.Names
	for _, name := range slices.Sorted(maps.Keys(names)) {
		if id := names[name]; id.Known() && id.Issuer != "" && us.byID[id] == nil {
			us.learn(us.add(id, name), &traffic.Credential{})
		}
	}
}

// of returns who presents a credential.
func (us *users) of(c *traffic.Credential) *user {
	if c == nil {
		return us.nobody
	}
	before, seen := us.presented.get(c.Fingerprint)
	if seen && before.credential == c {
		return before.by
	}
	var u *user
	switch {
	case c.Signature == traffic.Invalid:
		u = us.nobody
	case !c.Identity.Known():
	case us.byID[c.Identity] == nil && len(us.all) >= maxUsers:
		us.known.gap("the run held more identities than can be kept", "split it into shorter runs")
	default:
		if u = us.byID[c.Identity]; u == nil {
			u = us.add(c.Identity, c.Name)
		}
		if u.accepted == 0 {
			us.learn(u, c)
		}
	}
	us.presented.put(c.Fingerprint, presentation{u, c, cmp.Or(before.seq, us.known.now.Seq)})
	return u
}

// admit records that the server accepted a request. Only then does what its
// credential says replace what was known of the user.
func (us *users) admit(u *user, c *traffic.Credential) {
	switch {
	case u == nil:
		if c != nil && !c.Identity.Known() {
			us.known.listener.doubt(doubt{
				cause: "the server accepted a credential that names no user (" + cmp.Or(c.Problem, "it is opaque") + ")",
				fix:   "label it under identities with its token source and a subject, or set subject_claim for its issuer",
				root:  true,
			})
		}
	case !u.known():
		us.anonymous++
	default:
		if u.accepted++; c != nil && c != u.credential {
			us.learn(u, c)
		}
	}
}

func (us *users) add(id traffic.Identity, name string) *user {
	names := us.known.policy.Names
	for _, configured := range slices.Sorted(maps.Keys(names)) {
		if named := names[configured]; name == "" && named.Subject == id.Subject && (named.Issuer == id.Issuer || named.Issuer == "") {
			name = configured
		}
	}
	u := &user{id: id, name: cmp.Or(name, id.Subject), label: name, spare: us.known.notes.class != "" && strings.Contains(name, "+")}
	if name == "" || us.taken[name] {
		u.label = u.name + "@" + withoutPort(id.Issuer)
	}
	if us.taken[u.name] {
		u.name += " (" + id.Issuer + ")"
	}
	if us.taken[u.name] {
		u.name += " " + id.Subject
	}
	u.trusted = us.trusts(u, name != "")
	us.taken[u.name], us.byID[id], us.all = true, u, append(us.all, u)
	return u
}

// trusts reports whether the policy trusts a new user. Anyone can be "admin" at
// an issuer of their own, so a subject that two users have settles nothing.
func (us *users) trusts(u *user, configured bool) bool {
	trusted, subject := us.known.policy.Sharing.Trusted, u.id.Subject
	if configured && slices.Contains(trusted, u.name) {
		return true
	}
	if !slices.Contains(trusted, subject) || us.known.policy.Names[subject].Issuer != "" && us.known.policy.Names[subject] != u.id {
		return false
	}
	if slices.ContainsFunc(us.named(subject), func(other *user) bool { return other.id.Subject == subject }) {
		us.known.gap("sharing.trusted lists "+quoted(subject)+", and users of two issuers have that subject",
			"list the trusted one under identities with its issuer, and trust it by that name")
		return false
	}
	return true
}

func (us *users) learn(u *user, c *traffic.Credential) {
	u.credential = c
	if claim := us.known.policy.Sharing.GroupClaim; claim != "" {
		u.group = c.Claims[claim]
	}
	for _, name := range append([]string{u.id.Subject, c.Name}, c.Aliases...) {
		if name = strings.ToLower(name); name != "" && len(u.names) < 16 && !slices.Contains(u.names, name) {
			u.names, us.byName[name] = append(u.names, name), append(us.byName[name], u)
		}
	}
}

// named returns the users who go by a name.
func (us *users) named(name string) []*user { return us.byName[strings.ToLower(name)] }

// accepted returns the users whom the server accepted, in order of appearance.
func (us *users) accepted() []*user {
	return slices.DeleteFunc(slices.Clone(us.all), func(u *user) bool { return u.accepted == 0 || u.spare })
}

// withoutPort keeps a login server on a fresh port from changing fingerprints.
func withoutPort(issuer string) string {
	u, err := url.Parse(issuer)
	if err != nil || u.Port() == "" {
		return issuer
	}
	return u.Hostname() + u.Path
}

func fingerprintOf(c *traffic.Credential) string {
	if c == nil {
		return ""
	}
	return c.Fingerprint
}

// expiredBy returns how long a credential had been expired at a time.
func expiredBy(c *traffic.Credential, at time.Time) time.Duration {
	if c.Expires == 0 {
		return 0
	}
	return at.Sub(time.Unix(c.Expires, 0))
}
