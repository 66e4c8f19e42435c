package traffic

import (
	"cmp"
	"strings"

	"github.com/crosstalk/crosstalk/internal/distinct"
	"github.com/crosstalk/crosstalk/internal/escape"
)

// This file finds secrets by how they look: JWTs, private keys, and keys whose
// issuers mark them with a prefix.

// A keyShape is a prefix, how many characters follow it at least, and which it
// may have besides letters and digits.
type keyShape struct {
	prefix string
	least  int
	others string
	// anchor is how much of the prefix the search has passed when it looks for the key.
	anchor int
}

var keyShapes = func() (shapes []keyShape) {
	for _, row := range []struct {
		prefixes string
		least    int
		others   string
	}{
		{"ghp_ gho_ ghu_ ghs_ ghr_ github_pat_", 20, "_"},                             // GitHub
		{"glpat- gldt- glrt- glptt- gloas- glcbt-", 20, "_-"},                         // GitLab
		{"sk- xai- pplx- tvly- nvapi-", 20, "_-"},                                     // OpenAI, Anthropic and other model APIs
		{"hf_ gsk_ r8_ lsv2_ pcsk_", 30, "_"},                                         // Hugging Face, Groq, Replicate, LangSmith, Pinecone
		{"sk_live_ sk_test_ rk_live_ rk_test_ whsec_", 16, "+/="},                     // Stripe
		{"xoxb- xoxp- xoxa- xoxr- xoxs- xoxe- xoxc- xapp-", 16, "-"},                  // Slack
		{"hooks.slack.com/services/ discord.com/api/webhooks/", 30, "/_-"},            // webhooks
		{"AKIA ASIA", 16, ""},                                                         // AWS
		{"AIza GOCSPX-", 24, "_-"},                                                    // Google
		{"ya29.", 20, "_-."},                                                          // Google's access tokens
		{"npm_ pypi- dckr_pat_ rubygems_", 24, "_-"},                                  // registries
		{"lin_api_ lin_oauth_ ntn_ secret_ figd_ PMAK-", 32, "_-="},                   // Linear, Notion, Figma, Postman
		{"shpat_ shpss_ shpca_ shppa_ sq0atp- sq0csp-", 22, "_-"},                     // Shopify, Square
		{"dop_v1_ doo_v1_ dor_v1_ sbp_ sb_secret_ nfp_ pscale_tkn_ tskey-", 24, "_-"}, // hosting
		{"hvs. hvb. dp.pt. dp.st. AGE-SECRET-KEY-", 24, "_-."},                        // Vault, Doppler, age
		{"glsa_ glc_ sntrys_ sntryu_ NRAK-", 24, "_+/="},                              // Grafana, Sentry, New Relic
		{"SG. xkeysib-", 40, "_-."},                                                   // SendGrid, Brevo
	} {
		for prefix := range strings.FieldsSeq(row.prefixes) {
			anchor := cmp.Or(strings.IndexAny(prefix, "_-.")+1, 3)
			shapes = append(shapes, keyShape{prefix, row.least, row.others, anchor})
		}
	}
	return shapes
}()

// anchors has the last three bytes of each anchor.
var anchors = func() (table sieve) {
	for _, k := range keyShapes {
		table.add(lastThree(k.prefix[:k.anchor]))
	}
	return table
}()

func lastThree(text string) uint32 {
	last := text[len(text)-3:]
	return uint32(last[0]) | uint32(last[1])<<8 | uint32(last[2])<<16
}

// prefixed reports a key whose anchor ends at a position.
func (s *search) prefixed(at int) int {
	if at < 3 || !anchors.has(lastThree(s.text[:at])) {
		return at
	}
	return s.key(at)
}

func (s *search) key(at int) int {
	t := s.text
	for _, k := range keyShapes {
		start := at - k.anchor
		if start < 0 || !strings.HasPrefix(t[start:], k.prefix) || !s.startsWord(start) {
			continue
		}
		body := start + len(k.prefix)
		end := body
		for end < len(t) && (isAlnum(t[end]) || strings.IndexByte(k.others, t[end]) >= 0) {
			end++
		}
		key := strings.TrimRight(t[start:end], ".")
		// A prefix of letters alone turns up in any long run of base64.
		inBlob := isAlnum(t[at-1]) && (start > 0 && strings.IndexByte("+/-_", t[start-1]) >= 0 && len(key) != 20 && len(key) != 39 || k.others == "" && len(key) != 20)
		if len(key) >= len(k.prefix)+k.least && !inBlob && (k.others == "" && key == strings.ToUpper(key) || k.others != "" && isKeyBody(key[len(k.prefix):])) {
			s.found(start, start+len(key), key)
		}
		return end
	}
	return at
}

// isKeyBody tells the rest of a key from a name such as sk-learn-pipeline-tutorial.
func isKeyBody(body string) bool {
	for part := range strings.FieldsFuncSeq(body, func(r rune) bool { return r == '-' || r == '_' }) {
		if len(part) >= 20 {
			return true
		}
	}
	return distinct.Random(body)
}

func (s *search) startsWord(at int) bool {
	return at == 0 || !isBase64URL(s.text[at-1]) || at > 1 && s.text[at-2] == '\\'
}

const pemBegin = "-----BEGIN "

// privateKey reports a private key in PEM form, or as much of it as there is.
func (s *search) privateKey(start int) int {
	t := s.text
	label, _, _ := strings.Cut(t[start+len(pemBegin):min(len(t), start+maxName)], "-----")
	if !strings.Contains(label, "PRIVATE KEY") {
		return start + len(pemBegin)
	}
	body := min(len(t), start+len(pemBegin)+len(label)+len("-----"))
	end := body
	for end < len(t) && (isBase64(t[end]) || strings.IndexByte("\\\r\n\t :,.", t[end]) >= 0) && !strings.HasPrefix(t[end:], "-----") {
		end++
	}
	if last := "-----END " + label + "-----"; strings.HasPrefix(t[end:], last) {
		end += len(last)
	}
	key := strings.TrimRight(t[start:end], "\\\r\n")
	if distinct.Random(t[body:end]) {
		// However deeply it is quoted, a key has no backslash of its own.
		s.found(start, start+len(key), strings.TrimSpace(escape.Undo(escape.Undo(escape.Undo(key, escape.JSON), escape.JSON), escape.JSON)))
	}
	return end
}

// jwt reports a signed or encrypted token whose first segment ends at a dot.
func (s *search) jwt(dot int) int {
	text, start := s.text, dot
	if dot+1 == len(text) || !isBase64URL(text[dot+1]) && text[dot+1] != '.' {
		return dot
	}
	for start > 0 && text[start-1] == '=' {
		start--
	}
	for start > 0 && isBase64URL(text[start-1]) {
		start--
	}
	i := strings.Index(text[start:dot], "eyJ")
	if i < 0 {
		return dot
	}
	start += i
	var ends []int // of the segments
	for end := start; len(ends) < 5; end++ {
		for end < len(text) && isBase64URL(text[end]) {
			end++
		}
		for pad := end; pad < len(text) && text[pad] == '='; pad++ {
			if pad+1 < len(text) && text[pad+1] == '.' && len(ends) < 2 {
				end = pad + 1
			}
		}
		ends = append(ends, end)
		if end == len(text) || text[end] != '.' {
			break
		}
	}
	for _, segments := range []int{3, 5} {
		if len(ends) < segments {
			break
		}
		end := ends[segments-1]
		// Base64 that is glued to the front of a token must not hide it.
		for from, tries := start, 0; tries < 4; tries++ {
			if token := text[from:end]; s.isKnown(token) || len(token) > maxToken || isToken(token) {
				s.found(from, end, token)
				return end
			}
			next := strings.Index(text[from+1:ends[0]], "eyJ")
			if next < 0 {
				break
			}
			from += 1 + next
		}
	}
	return ends[0]
}

func isToken(s string) bool {
	_, _, format := splitToken(s)
	return format != Opaque
}
