package outcome

import (
	"fmt"
	"testing"
)

func text(s string) string {
	return fmt.Sprintf(`{"id":1,"result":{"content":[{"type":"text","text":%q}]}}`, s)
}

func fault(code int, message string) string {
	return fmt.Sprintf(`{"id":1,"error":{"code":%d,"message":%q}}`, code, message)
}

func TestCodesDecideAndWordsDoNot(t *testing.T) {
	for _, words := range []string{"forbidden", "Rate limit exceeded", "Zugriff verweigert", "done"} {
		for _, c := range []struct {
			status     int
			response   string
			want       Outcome
			deliberate bool
		}{
			{200, text(words), Accepted, false},
			{0, text(words), Accepted, false},
			{202, "", Accepted, false},
			{200, `{"error":null,"result":{}}`, Accepted, false},
			{200, `{"result":{"isError":true}}`, Refused, false},
			{200, fault(CodeInternal, words), Refused, false},
			{200, fault(CodeInvalidParams, words), Refused, true},
			{403, fault(CodeMethodNotFound, words), Refused, true},
			{404, fault(CodeMethodNotFound, words), Failed, false},
			{400, "", Refused, false},
			{429, fault(CodeInvalidParams, words), Failed, false},
			{502, "", Failed, false},
			{307, "", Failed, false},
		} {
			if a := Read(c.status, c.response); a.Outcome() != c.want || a.Deliberate() != c.deliberate {
				t.Errorf("%d %s: outcome %d, deliberate %t", c.status, c.response, a.Outcome(), a.Deliberate())
			}
		}
	}
}

func TestLike(t *testing.T) {
	for _, c := range []struct {
		control, reply string
		want           bool
	}{
		{"[]", "[]", true},
		{"3 orders; permission: read", "12 orders; permission: read", true},
		{"Order 7 sent", "Order 7 denied", false},
		{"3 orders", "0 orders", false},
		{"Saved pears at 10:15:02 as 3fa85f64-5717", "Saved red apples at 10:15:09 as 9b1deb4d-3b7d", true},
		{`{"user":"alice","orders":[]}`, `{"orders": [], "user": null}`, true},
		{"Signed in as alice", "Signed in as anonymous", true},
		{"alice", "Denied", false},
		{"Your balance is 5", "Your balance is unavailable", false},
		{`{"ok":true}`, `{"ok":false}`, false},
		{"3 orders", "Bitte anmelden", false},
	} {
		if got := ShapeOf(text(c.reply), `{"item":"red apples"}`).Like(ShapeOf(text(c.control), `{"item":"pears"}`, "alice")); got != c.want {
			t.Errorf("%q like %q: %t", c.reply, c.control, got)
		}
	}
}

func TestHolds(t *testing.T) {
	const marker = "xk3q7w2m5z4r4t6v2b3abcdefg"
	for reply, want := range map[string]bool{
		text("eGszcTd3Mm01ejRyNHQ2djJiM2FiY2RlZmc="): true, text("XK3Q7W2M5Z4R4T6V2B3ABCDEFG"): true, text(marker[:20]): false,
	} {
		if Holds(reply, marker) != want {
			t.Errorf("%s: want %t", reply, want)
		}
	}
}
