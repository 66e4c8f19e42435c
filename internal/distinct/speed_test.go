package distinct

import (
	"encoding/base64"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
)

func randomBytes(n int) []byte {
	b := make([]byte, n)
	_, _ = rand.NewChaCha8([32]byte{}).Read(b)
	return b
}

// BenchmarkReply does to a reply what the analyzers do.
func BenchmarkReply(b *testing.B) {
	var orders strings.Builder
	for id := randomBytes(900 * 16); len(id) > 0; id = id[16:] {
		fmt.Fprintf(&orders, `{"id":"%x-%x-%x-%x-%x","status":"shipped","carrier":"parcel post","line":1000,"paid":true},`, id[:4], id[4:6], id[6:8], id[8:10], id[10:16])
	}
	var finder Finder
	for id := randomBytes(2000 * 10); len(id) > 0; id = id[10:] {
		finder.Add(fmt.Sprintf("z%x", id[:10]))
	}
	finder.Add("a sentence that someone sent")
	for _, c := range [][2]string{
		{"900 UUIDs", "[" + orders.String() + "{}]"},
		{"900 UUIDs in a text", quote("[" + orders.String() + "{}]")},
		{"5 MB image", `"` + base64.StdEncoding.EncodeToString(randomBytes(3_750_000)) + `"`},
		{"100 KB patch", quote(strings.Repeat("+Él habló de la reunión con el equipo de diseño, número 12.\n", 1600))},
	} {
		b.Run(c[0], func(b *testing.B) {
			b.SetBytes(int64(len(c[1])))
			for b.Loop() {
				Strings(c[1], func(_, text string) {
					Layers(text, func(layer string, readable bool) {
						if finder.Find(layer, func(Key, string) {}); readable {
							Tokens(layer, func(string) {})
							if layer[0] == '[' {
								Sentences(layer, func(string) {})
							}
						}
					})
				})
			}
		})
	}
}
