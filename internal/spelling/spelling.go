// Package spelling finds the name that a user probably meant.
package spelling

import (
	"strings"

	"github.com/agnivade/levenshtein"
)

// Nearest returns the known name that is most like typed, and whether it is
// close enough to be a likely slip. Of equally near names the first wins.
func Nearest(typed string, known []string) (name string, likely bool) {
	typed = strings.ToLower(typed[:min(len(typed), 100)])
	best := -1
	for _, candidate := range known {
		lower := strings.ToLower(candidate)
		distance := levenshtein.ComputeDistance(typed, lower)
		if len(typed) >= 3 && (strings.Contains(lower, typed) || strings.HasPrefix(typed, lower)) {
			distance = min(distance, 2)
		}
		if best < 0 || distance < best {
			name, best = candidate, distance
		}
	}
	return name, best >= 0 && best <= max(2, len(typed)/3)
}

// Hint suggests the known name that typed is a likely slip for, or else lists
// them all.
func Hint(typed string, known []string) string {
	if name, likely := Nearest(typed, known); likely {
		return `did you mean "` + name + `"?`
	}
	return "use one of " + strings.Join(known, ", ")
}
