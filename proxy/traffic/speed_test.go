package traffic

import (
	"encoding/base64"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
)

func BenchmarkLargeBody(b *testing.B) {
	random := make([]byte, 3_750_000)
	_, _ = rand.NewChaCha8([32]byte{}).Read(random)
	var orders strings.Builder
	for id := random[:900*16]; len(id) > 0; id = id[16:] {
		fmt.Fprintf(&orders, `{"id":"%x-%x-%x-%x-%x","status":"shipped","carrier":"parcel post","line":1000,"paid":true},`, id[:4], id[4:6], id[6:8], id[8:10], id[10:16])
	}
	r := newRecorder(b, Options{})
	for i := range 20 {
		r.Inspect(NewSecret(generated(fmt.Sprint(i), 40)))
	}
	for _, c := range [][2]string{
		{"900 UUIDs", "[" + orders.String() + "{}]"},
		{"900 UUIDs in a text", inText("[" + orders.String() + "{}]")},
		{"5 MB image", inText(base64.StdEncoding.EncodeToString(random))},
		{"100 KB patch", inText(strings.Repeat("+Él habló de la reunión con el equipo de diseño, número 12.\n", 1600))},
		{"100 KB patch in ASCII", `"` + strings.Repeat(`+\u00c9l habl\u00f3 de la reuni\u00f3n con el equipo de dise\u00f1o, n\u00famero 12.\n`, 1200) + `"`},
	} {
		b.Run(c[0], func(b *testing.B) {
			body := []byte(c[1])
			b.SetBytes(int64(len(body)))
			for b.Loop() {
				if _, found, err := r.Body(body); err != nil || len(found) > 0 {
					b.Fatal(found, err)
				}
			}
		})
	}
}

// BenchmarkHostileText should show about the same speed for both sizes of each text.
func BenchmarkHostileText(b *testing.B) {
	for _, piece := range []string{"token=$", `password:'`, `"token":\"`, "--cookie ", "cookie: a=b;", "<token>", "]]></token>", "token: [", "&#", "a://b:c/", "://", "eyJ.", "sk-", `"value":`, "\\", "%25", " ", "Bearer ", "-----BEGIN PRIVATE KEY", "key "} {
		for _, size := range []int{100_000, 1_000_000} {
			b.Run(fmt.Sprint(piece, size), func(b *testing.B) {
				r, text := newRecorder(b, Options{}), strings.Repeat(piece, size/len(piece))
				b.SetBytes(int64(size))
				for b.Loop() {
					r.Redact(text)
				}
			})
		}
	}
}
