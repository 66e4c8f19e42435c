package traffic

import (
	"strings"
	"sync/atomic"
	"unicode"

	"github.com/crosstalk/crosstalk/internal/distinct"
)

// secrecy is what a name says of the value under it. Names decide only what is
// kept out of files: a hidden value is followed like any other.
type secrecy uint8

const (
	public    secrecy = iota
	inQuery           // key, code, sig: in a URL, a generated value is a secret
	ambiguous         // token, auth: any value is, unless it reads as a word
	oneWord           // api_key, access_token: any value is, unless it has a space
	phrase            // password, secret: any value is, unless it is a complaint
	cookies           // a Cookie or Set-Cookie header
)

func wordSet(words string) map[string]bool {
	set := map[string]bool{}
	for word := range strings.FieldsSeq(words) {
		set[word] = true
	}
	return set
}

// nouns holds the words that end the name of a secret.
var nouns = func() map[string]secrecy {
	table := map[string]secrecy{}
	for kind, words := range map[secrecy]string{
		inQuery:   "key code sig signature appid ticket config",
		ambiguous: "token auth authorization credential credentials creds pass pwd jwt bearer assertion pat sas",
		oneWord:   "apikey apikeys accesskey secretkey privatekey privkey accesstoken authtoken apitoken verifier",
		phrase:    "password passwd passphrase passcode secret mnemonic secretstring",
		cookies:   "cookie cookies",
	} {
		for word := range strings.FieldsSeq(words) {
			table[word] = kind
		}
	}
	return table
}()

// pairs holds the names that the word before the noun decides.
var pairs = func() map[[2]string]secrecy {
	table := map[[2]string]secrecy{}
	for _, row := range []struct {
		kind         secrecy
		before, noun string
	}{
		{oneWord, "access refresh id subject actor auth bearer api oauth security personal private bot", "token"},
		{public, "page next prev previous paging pagination continuation cursor marker sync delta skip resume change start " +
			"progress idempotency request cancellation per", "token"},
		{oneWord, "api secret private access", "key"},
		{ambiguous, "account admin app application auth client consumer deploy encryption functions hmac license licence master " +
			"role server service session shared signing ssh subscription webhook write", "key"},
		{public, "public publishable idempotency cache partition sort primary foreign routing object", "key"},
		{oneWord, "api", "keys"},
		{ambiguous, "key", "base"},
		{ambiguous, "key", "data"},
		{oneWord, "client", "assertion"},
		{oneWord, "device", "code"},
		{ambiguous, "auth authorization recovery backup", "code"},
		{phrase, "seed recovery secret pass", "phrase"},
		{phrase, "secret", "string"},
		{phrase, "secret password", "value"},
		{ambiguous, "token", "value"},
	} {
		for before := range strings.FieldsSeq(row.before) {
			table[[2]string{before, row.noun}] = row.kind
		}
	}
	return table
}()

// endings has how the nouns end, which spares most names a closer look.
var endings = func() (table sieve) {
	add := func(noun string) {
		for before := range byte(32) {
			table.add(ending(string(before) + noun))
		}
	}
	for noun := range nouns {
		add(noun)
	}
	for pair := range pairs {
		add(pair[1])
	}
	return table
}()

// anyCase keeps of four letters what their case does not change.
const anyCase = 0x1f1f1f1f

// ending packs the last four letters of a text, in either case.
func ending(text string) uint32 {
	if len(text) < 4 {
		text = ("    " + text)[len(text):]
	}
	last := text[len(text)-4:]
	return (uint32(last[0]) | uint32(last[1])<<8 | uint32(last[2])<<16 | uint32(last[3])<<24) & anyCase
}

// A sieve is a set of numbers that now and then claims one which it was not given.
type sieve [1 << 10]uint64

func (s *sieve) add(n uint32) { s[n*0x9e3779b1>>22] |= 1 << (n * 0x9e3779b1 >> 16 % 64) }

func (s *sieve) has(n uint32) bool { return s[n*0x9e3779b1>>22]&(1<<(n*0x9e3779b1>>16%64)) != 0 }

// lastRead has the latest name for each hash. The same few, such as progressToken, come in message after message.
var lastRead [256]atomic.Pointer[readName]

type readName struct {
	name string
	kind secrecy
}

// secrecyOf reads a name in snake, kebab or camel case.
func secrecyOf(name string) secrecy {
	slot := &lastRead[(ending(name)+uint32(len(name))<<5)*0x9e3779b1>>24]
	if last := slot.Load(); last != nil && last.name == name {
		return last.kind
	}
	kind := readSecrecy(name)
	if len(name) <= maxName {
		slot.Store(&readName{strings.Clone(name), kind})
	}
	return kind
}

func readSecrecy(name string) secrecy {
	rest, noun := cutLastWord(name)
	_, before := cutLastWord(rest)
	if kind, ok := pairs[[2]string{before, noun}]; ok {
		return kind
	}
	kind := nouns[noun]
	switch {
	case noun == "key" && before != "" && name == strings.ToUpper(name): // as in STRIPE_KEY
		return ambiguous
	case kind == inQuery && before != "" && noun != "signature" && noun != "key":
		return public
	case kind == public && strings.HasSuffix(noun, "password"): // as in PGPASSWORD
		return phrase
	case kind == public && len(noun) > len("token") && strings.HasSuffix(noun, "token"):
		return readSecrecy(strings.TrimSuffix(noun, "token") + "_token")
	case kind == public && strings.HasSuffix(noun, "secret"):
		return phrase
	case kind == public && strings.HasSuffix(noun, "apikey"):
		return oneWord
	}
	return kind
}

// cutLastWord returns the word in lower case.
func cutLastWord(name string) (rest, word string) {
	end := len(name)
	for end > 0 && !isLetter(name[end-1]) {
		end--
	}
	start := end
	for start > 0 && isLower(name[start-1]) {
		start--
	}
	for capitals := start == end; start > 0 && isUpper(name[start-1]); {
		if start--; !capitals {
			break
		}
	}
	return name[:start], strings.ToLower(name[start:end])
}

// complaints are the words of a validation error or a schema, which stands under
// the name of the field that it is about.
var complaints = wordSet(`must should required invalid incorrect wrong missing expired cannot can't too least blank empty match
	string true false null none nil undefined`)

// covers reports whether a value under a name of this kind is a secret.
func (kind secrecy) covers(value string) bool {
	spaced := strings.ContainsAny(value, " \n")
	switch {
	case isStandIn(value), kind == public, spaced && kind != phrase:
		return false
	case kind == inQuery:
		return looksGenerated(value)
	case kind == oneWord, kind == phrase:
		for word := range strings.FieldsSeq(value) {
			if complaints[strings.ToLower(strings.TrimRight(word, ".,"))] {
				return false
			}
		}
		return true
	}
	return !isWord(value)
}

// isStandIn recognises a placeholder, a template's variable and what other tools leave of a secret.
func isStandIn(value string) bool {
	variable := strings.TrimPrefix(value, "$")
	for _, brackets := range []string{"{}", "<>", "()"} {
		if strings.HasPrefix(variable, brackets[:1]) && strings.HasSuffix(variable, brackets[1:]) && !strings.Contains(variable, `":`) && !distinct.Random(variable) {
			return true
		}
	}
	return isPlaceholder(value) || isBlanked(value)
}

func isPlaceholder(value string) bool {
	return strings.HasPrefix(value, distinct.PlaceholderStart) && len(value) == len(distinct.PlaceholderStart)+16+len("]") ||
		strings.HasPrefix(value, "[session:") && len(value) == len("[session:]")+16
}

// isWord reports whether a value reads as a word, an identifier or a number, which
// other texts hold by chance.
func isWord(value string) bool {
	notOfAName := func(r rune) bool { return !unicode.IsLetter(r) && r != '_' && r != '.' }
	isNumber := len(value) < 12 && strings.Trim(value, "0123456789.-e") == ""
	return len(value) < 7 || isNumber || !strings.ContainsFunc(value, notOfAName) && !looksGenerated(value)
}

// looksGenerated tells a key from the name of a thing.
func looksGenerated(value string) bool {
	return distinct.Random(value) || len(value) >= 16 && !strings.ContainsAny(value, " /.:") && strings.ContainsAny(value, "0123456789")
}

// isSecretHeader reports whether a header's name suggests that its value is a secret.
func isSecretHeader(name string) bool {
	name = strings.ToLower(name)
	for word := range strings.FieldsFuncSeq(name, func(r rune) bool { return r == '-' || r == '_' }) {
		switch word {
		case "idempotency", "websocket", "cache", "partition", "page", "next", "continuation", "progress", "param":
			return false
		case "authorization", "token", "key", "apikey", "secret", "password", "credential", "credentials", "assertion", "jwt", "dpop", "signature":
			return true
		}
	}
	return strings.HasSuffix(name, "auth") || strings.HasSuffix(name, "token")
}

// statesUser reports whether an identity header holds a user's name and no secret.
func statesUser(name string) bool {
	lower := strings.ToLower(name)
	for _, word := range []string{"user", "email", "subject", "principal", "tenant", "login"} {
		if strings.Contains(lower, word) {
			return !isSecretHeader(name) && !strings.Contains(lower, "session")
		}
	}
	return false
}

// inWord has the characters of URL-safe base64, which are also those of a name.
var inWord = func() (table [256]bool) {
	for c := range table {
		table[c] = isAlnum(byte(c)) || c == '-' || c == '_'
	}
	return table
}()

func isLower(c byte) bool     { return c-'a' < 26 }
func isUpper(c byte) bool     { return c-'A' < 26 }
func isLetter(c byte) bool    { return isLower(c | 0x20) }
func isAlnum(c byte) bool     { return isLetter(c) || c-'0' < 10 }
func isBase64URL(c byte) bool { return inWord[c] }
func isBase64(c byte) bool    { return isBase64URL(c) || c == '+' || c == '/' || c == '=' }
