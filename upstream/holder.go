package upstream

import (
	"cmp"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"net/http"

	"github.com/crosstalk/crosstalk/proxy/traffic"
)

// holder is whose account a call is served in. The zero value is nobody's.
type holder struct {
	// marker is the same in all replies to one holder, and in no other's.
	marker string
	name   string
	// known says that the call has a test user's key.
	known bool
}

// text returns what stands in a text field of the holder's replies.
func (h holder) text() string { return cmp.Or(h.marker, answerText) }

func (s *Server) holderOf(r *http.Request, e *traffic.Event) holder {
	if s.shared {
		return holder{}
	}
	if s.userHeader != "" {
		if stated := r.Header.Get(s.userHeader); stated != "" {
			id := traffic.Identity{Subject: stated}
			if token := s.recorder.Redact(stated); token != stated { // a signed statement
				id = s.recorder.Inspect(traffic.NewSecret(stated)).Identity
			}
			return s.holder(id, id.Subject, false)
		}
		return holder{}
	}
	keys := []*traffic.Credential{e.Caller}
	if s.forwarded {
		keys = append(keys, e.Found...)
	}
	for _, key := range keys {
		if user := s.recorder.Holder(key); user != nil {
			return s.holder(user.Identity, cmp.Or(user.Name, user.Identity.Subject), true)
		}
	}
	switch c := e.Caller; {
	case c == nil || s.forwarded:
		return holder{}
	case c.Identity.Known():
		return s.holder(c.Identity, c.Identity.Subject, false)
	default:
		return s.holder(traffic.Identity{Issuer: c.Fingerprint}, "", false)
	}
}

func (s *Server) holder(id traffic.Identity, name string, known bool) holder {
	mac := hmac.New(sha256.New, []byte(s.markerKey))
	mac.Write([]byte(id.Issuer + "\x00" + id.Subject))
	// The fixed start keeps it from reading as a number or a word.
	return holder{"u7q" + hex.EncodeToString(mac.Sum(nil))[:21], name, known}
}
