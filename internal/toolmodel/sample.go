package toolmodel

import (
	"encoding/json"
	"fmt"
	"math/big"
	"math/rand/v2"
	"regexp"
	"regexp/syntax"
	"slices"
	"strings"
)

// longestSample bounds what a minLength or a pattern can make us write.
const longestSample = 4096

// Suggest adds an example, if it fits.
func (s *Slot) Suggest(value any, source Source) {
	const most = 8
	known := slices.ContainsFunc(s.Examples, func(e Example) bool { return fmt.Sprint(e.Value) == fmt.Sprint(value) })
	if value != nil && !known && s.Fits(value) {
		s.Examples = append(s.Examples, Example{value, source})
		slices.SortStableFunc(s.Examples, func(a, b Example) int { return int(a.Source - b.Source) })
		s.Examples = s.Examples[:min(most, len(s.Examples))]
	}
}

var (
	listIntro = regexp.MustCompile(`(?i)(?:one of|either|must be|valid \w+(?: are)?|allowed(?: \w+)?|expected)\b[: ]*[\[({]?((?:['"` + "`" + `]?[\w.-]+['"` + "`" + `]?(?:,? or |, ?| ?\| ?))+['"` + "`" + `]?[\w-]+)`)
	bareList  = regexp.MustCompile(`((?:['"]?[\w-]+['"]?(?:, | ?\| ?))*['"]?[\w-]+['"]?(?:,? or | ?\| ?)['"]?[\w-]+)['"]?[.)]?$`)
	listWord  = regexp.MustCompile(`[\w-]+(?:\.[\w-]+)*`)
)

// Listed returns the values that a description or an error says are allowed.
func Listed(text string) []string {
	if m := listIntro.FindStringSubmatch(text); m != nil {
		return slices.DeleteFunc(listWord.FindAllString(m[1], -1), func(word string) bool { return word == "or" })
	}
	return nil
}

// readDescription takes what a schema says only in words.
func (s *Slot) readDescription() {
	if s.described = Words(s.Description); s.Type != "string" {
		return
	}
	s.Base64 = s.Base64 || strings.Contains(strings.ToLower(s.Path+" "+s.Description), "base64") && len(s.Choices) == 0
	if s.Format == "" && strings.Contains(s.Description, "YYYY-MM-DD") && !strings.Contains(s.Description, "DDT") {
		s.Format = "date"
	}
	listed := Listed(s.Description)
	if m := bareList.FindStringSubmatch(s.Description); listed == nil && m != nil && !s.Named(textNames...) && !s.Refers() {
		listed = Listed("one of " + m[1])
	}
	for _, value := range listed {
		s.Suggest(value, FromSchema)
	}
}

var formatSamples = map[string]string{
	"date": "2031-01-1%d", "date-time": "2031-01-1%dT10:00:00Z", "time": "10:0%d:00Z", "duration": "PT1%dM",
	"email": "sample%d@crosstalk.test", "idn-email": "sample%d@crosstalk.test", "hostname": "sample%d.crosstalk.test",
	"uri": "https://crosstalk.test/%d", "iri": "https://crosstalk.test/%d", "uri-reference": "https://crosstalk.test/%d",
	"ipv4": "192.0.2.1%d", "ipv6": "2001:db8::1%d", "uuid": "00000000-0000-4000-8000-00000000000%d",
	"phone": "+1202555010%d", "color": "#33669%d",
}

var (
	formatOfName = map[string]string{
		"date": "date", "day": "date", "due": "date", "deadline": "date", "on": "date", "since": "date", "until": "date",
		"at": "date-time", "time": "date-time", "timestamp": "date-time", "datetime": "date-time", "start": "date-time", "end": "date-time",
		"email": "email", "url": "uri", "website": "uri", "domain": "hostname", "host": "hostname", "phone": "phone", "color": "color",
	}
	sampleOfName = map[string]string{
		"currency": "USD", "country": "US", "language": "en", "lang": "en", "locale": "en-US", "timezone": "UTC", "tz": "UTC",
		"mime": "text/plain", "mimetype": "text/plain", "encoding": "utf-8", "zip": "10001", "postcode": "10001", "month": "2031-01",
	}
)

// Form returns the slot's format, or the one that its name suggests; "" for any text.
func (s *Slot) Form() string {
	if formatSamples[s.Format] != "" || len(s.Words) == 0 {
		return s.Format
	}
	if name := s.Words[len(s.Words)-1]; sampleOfName[name] != "" {
		return name
	} else if name == "type" && slices.Contains([]string{"mime", "content", "media"}, s.Words[0]) {
		return "mime"
	}
	return formatOfName[s.Words[len(s.Words)-1]]
}

// Sample returns a value for the slot. Where it can, each n gives another.
func (s *Slot) Sample(n int) any {
	var known []any
	for _, e := range s.Examples {
		known = append(known, e.Value)
	}
	if s.Default != nil && s.Default != "" {
		known = append(known, s.Default)
	}
	switch known = append(known, s.Choices...); {
	case n < len(known) || len(s.Choices) > 0:
		return known[n%len(known)]
	case s.Numeric():
		return s.number(n)
	case s.Type == "null":
		return nil
	}
	text := fmt.Sprint("sample", n)
	if form := s.Form(); formatSamples[form] != "" {
		if Overlap(s.Words, []string{"end", "until", "to", "due", "before", "expire"}) > 0 {
			n += 5 // later than any start
		}
		text = fmt.Sprintf(formatSamples[form], n%10)
	} else if sampleOfName[form] != "" {
		text = sampleOfName[form]
	}
	return s.Shape(text)
}

func (s *Slot) number(n int) json.Number {
	one := big.NewRat(1, 1)
	candidates := []*big.Rat{big.NewRat(int64(n+1), 1), one}
	for _, p := range s.parts {
		for _, bound := range []*big.Rat{p.MultipleOf, p.Minimum, p.ExclusiveMinimum, p.Maximum, p.ExclusiveMaximum} {
			if bound != nil {
				candidates = append(candidates, bound, new(big.Rat).Add(bound, one), new(big.Rat).Sub(bound, one), new(big.Rat).Quo(bound, big.NewRat(2, 1)))
			}
		}
	}
	for _, c := range candidates {
		if text := json.Number(strings.TrimSuffix(strings.TrimRight(c.FloatString(6), "0"), ".")); s.Fits(text) {
			return text
		}
	}
	return "1"
}

// Shape returns text if it fits the slot, or else the nearest that does: cut,
// padded or, last, made at random from the slot's pattern.
func (s *Slot) Shape(text string) string {
	if s.Fits(text) {
		return text
	}
	pattern := ""
	for _, p := range s.parts {
		if p.MaxLength != nil {
			text = text[:min(len(text), *p.MaxLength)]
		}
		if p.MinLength != nil {
			text += strings.Repeat("0", max(0, min(*p.MinLength, longestSample)-len(text)))
		}
		if p.Pattern != nil {
			pattern = p.Pattern.String()
		}
	}
	first, _, _ := strings.Cut(text, " ")
	for _, candidate := range []string{text, first, strings.ToUpper(first), "/" + first} {
		if s.Fits(candidate) {
			return candidate
		}
	}
	if re, err := syntax.Parse(pattern, syntax.Perl); err == nil && pattern != "" {
		for repeats := 10; repeats > 0; repeats-- {
			var made strings.Builder
			if matching(re, repeats, &made); s.Fits(made.String()) {
				return made.String()
			}
		}
	}
	return text
}

// matching writes a random text that the expression matches.
func matching(re *syntax.Regexp, repeats int, to *strings.Builder) {
	times, parts := 1, re.Sub
	switch re.Op {
	case syntax.OpLiteral:
		to.WriteString(string(re.Rune))
	case syntax.OpAnyChar, syntax.OpAnyCharNotNL:
		to.WriteByte('a' + rand.N[byte](26))
	case syntax.OpCharClass:
		if len(re.Rune) > 0 {
			to.WriteRune(oneOf(re.Rune))
		}
	case syntax.OpAlternate:
		parts = parts[:1]
	case syntax.OpQuest:
		times = 0
	case syntax.OpStar, syntax.OpPlus, syntax.OpRepeat:
		if len(parts[0].Sub) > 0 {
			repeats = 1
		}
		if times = max(re.Min, repeats); re.Op == syntax.OpRepeat && re.Max >= 0 {
			times = min(times, re.Max)
		}
	}
	for ; times > 0 && to.Len() < longestSample; times-- {
		for _, part := range parts {
			matching(part, repeats, to)
		}
	}
}

// oneOf picks from ranges of characters, a letter or a digit if there is one.
func oneOf(ranges []rune) rune {
	for _, alphabet := range []string{"abcdefghijklmnopqrstuvwxyz0123456789", "ABCDEFGHIJKLMNOPQRSTUVWXYZ"} {
		allowed := slices.DeleteFunc([]rune(alphabet), func(r rune) bool {
			i, edge := slices.BinarySearch(ranges, r)
			return !edge && i%2 == 0
		})
		if len(allowed) > 0 {
			return allowed[rand.N(len(allowed))]
		}
	}
	return ranges[0]
}
