package distinct

import (
	"math"
	"math/bits"
	"strings"

	"github.com/crosstalk/crosstalk/internal/escape"
	"github.com/crosstalk/crosstalk/internal/scan"
	"github.com/crosstalk/crosstalk/internal/wire"
)

// Strings yields every string and long number in a JSON text, keys too, with
// the key that it stands under. It reads the text once and takes no notice of
// its structure, so duplicate keys and depth hide nothing.
func Strings(json string, yield func(key, value string)) {
	r := reader{json: json, wantsAll: true}
	r.run(yield)
}

// LongStrings is [Strings] for a text that may have thousands of short ones, which can hold
// no value. It may leave those out, unless they have a colon or stand under "uri", in any case.
func LongStrings(json string, yield func(key, value string)) {
	r := reader{json: json}
	r.run(yield)
}

// A reader takes a JSON text as the parts between its quotes.
type reader struct {
	json     string
	wantsAll bool
	// key is the last one that was read, and colon the place of the colon after it.
	key   string
	colon int
	// underURI says that every part is wanted until the next key.
	underURI bool
	// plainFrom is where the text so far has no more backslashes.
	plainFrom int
}

func (r *reader) run(yield func(key, value string)) {
	var quoting wire.Quoting
	var colons, wanted scan.Marks
	var marker partMarker
	lastQuote, lastColon, inString := -1, 0, false // in the windows before
	for from := 0; from < len(r.json); from += scan.Window {
		window := r.json[from:min(from+scan.Window, len(r.json))]
		marked := quoting.Mark(window)
		if quoting.HasBackslash {
			r.plainFrom = from + len(window)
		}
		if !marked {
			marker.open = 1
			continue
		}
		if !r.wantsAll {
			marker.mark(&wanted, &colons, window, &quoting)
		}
		size := uint(len(window)+63) / 64
		for i := range min(size, uint(len(wanted))) {
			for left := quoting.Quotes[i]; ; left &= left - 1 {
				if !r.wantsAll && !r.underURI {
					next := left & wanted[i]
					left &= -(next & -next) // from that one on
				}
				if left == 0 {
					break
				}
				before := (left - 1) &^ left
				begin, end := lastMark(&quoting.Quotes, i, before, from, lastQuote)+1, from+64*int(i)+bits.TrailingZeros64(left)
				if isString := quoting.Inside[i]&left&-left == 0; isString || end-begin >= minLength {
					r.part(begin, end, isString, lastMark(&colons, i, before, from, lastColon), yield)
				}
			}
		}
		lastQuote, lastColon = lastMark(&quoting.Quotes, size-1, math.MaxUint64, from, lastQuote), lastMark(&colons, size-1, math.MaxUint64, from, lastColon)
		inString = quoting.Inside[size-1]>>63 != 0
	}
	r.part(lastQuote+1, len(r.json), inString, lastColon, yield)
}

// lastMark returns the place of the last mark, if there is one, up to some bits of word i in the window at from.
func lastMark(marks *scan.Marks, i uint, some uint64, from, otherwise int) int {
	for ; i < uint(len(marks)); i, some = i-1, math.MaxUint64 {
		if word := marks[i] & some; word != 0 {
			return from + 64*int(i) + bits.Len64(word) - 1
		}
	}
	return otherwise
}

// part reads a string, or what lies between two. Colon is the place of the last one after a key.
func (r *reader) part(begin, end int, isString bool, colon int, yield func(key, value string)) {
	json, next := r.json, end+1
	for isString && next < len(json) && json[next] == ' ' {
		next++
	}
	if isString && next < len(json) && json[next] == ':' {
		r.key, r.colon = r.unescaped(begin, end), next
		if r.underURI = len(r.key) == len("uri") && strings.EqualFold(r.key, "uri"); len(r.key) >= minLength {
			yield("", r.key)
		}
		return
	}
	if colon > r.colon {
		r.key, r.colon = shortKeyBefore(json[:colon]), colon
	}
	if isString {
		yield(r.key, r.unescaped(begin, end))
	} else {
		longNumbers(json[begin:end], r.key, yield)
	}
}

// shortKeyBefore returns the last key of a text. It was left out, so it is short and has no escape.
func shortKeyBefore(json string) string {
	if len(json) >= 8 {
		// Most are found in one step.
		if quotes := scan.Matches(scan.Load(json[len(json)-8:]), '"'); quotes>>63 != 0 && quotes<<1 != 0 {
			return json[len(json)-8+bits.Len64(quotes&^(1<<63))/8 : len(json)-1]
		}
	}
	end := max(0, strings.LastIndexByte(json, '"'))
	return json[strings.LastIndexByte(json[:end], '"')+1 : end]
}

func (r *reader) unescaped(begin, end int) string {
	if begin >= r.plainFrom {
		return r.json[begin:end]
	}
	return escape.Undo(r.json[begin:end], escape.JSON)
}

// A partMarker marks the quotes that end the parts which LongStrings has to read.
type partMarker struct {
	quotes spreader
	// open is 1 if the part that reaches into the next word is wanted.
	open uint64
}

// mark also marks the colons that follow keys.
func (p *partMarker) mark(wanted, colons *scan.Marks, window string, quoting *wire.Quoting) {
	colons.Mark(window, scan.Byte(':'))
	spread, open := p.quotes, p.open
	if !quoting.HasBackslash {
		clear(quoting.Escapes[:])
	}
	for i, letterI := range wanted.Mark(window, scan.Set{Low: 'i', High: 'i', Fold: 0x20}) {
		var nearQuote, sum uint64
		quotes := quoting.Quotes[i]
		nearQuote, spread = spread.next(quotes)
		endsInI := letterI & (quotes>>1 | 1<<63)
		reasons := (^nearQuote | endsInI | colons[i]&quoting.Inside[i] | quoting.Escapes[i]) &^ quotes
		// Adding a bit to a run of ones carries it to the quote that ends the run.
		sum, open = bits.Add64(^quotes, reasons, open)
		wanted[i], colons[i] = sum&quotes, colons[i]&^quoting.Inside[i]
	}
	p.quotes, p.open = spread, open
}

// longNumbers yields those between two strings, apart from fractions.
func longNumbers(text, key string, yield func(key, value string)) {
	for at := 0; at+minLength <= len(text); at++ {
		if class[text[at]]&digit == 0 {
			continue
		}
		end := run(text, at, digit)
		if end-at >= minLength && (at == 0 || text[at-1] != '.') {
			yield(key, text[at:end])
		}
		at = end
	}
}
