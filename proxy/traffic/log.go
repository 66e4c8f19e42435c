package traffic

import "strings"

// LogRedactor returns a function that is Redact for the lines of one log, in their order.
// It also hides a secret whose name or start was on an earlier line.
func (r *Recorder) LogRedactor() func(line string) string {
	var earlier string
	return func(line string) string {
		text := earlier + line
		earlier = lastLines(text)
		return (&redaction{Recorder: r}).stringFrom(text, len(text)-len(line))
	}
}

// lastLines returns those that bear on the next: a few, or all of a key in PEM form that has not ended.
func lastLines(text string) string {
	const few, longestKey = 256, 16 << 10
	if begin := strings.LastIndex(text, pemBegin); begin >= 0 && len(text)-begin < longestKey && !strings.Contains(text[begin:], "-----END ") {
		return text[begin:]
	}
	if len(text) > few {
		// The end of a name may read as another name, so no line is cut.
		_, text, _ = strings.Cut(text[len(text)-few:], "\n")
	}
	return text
}
