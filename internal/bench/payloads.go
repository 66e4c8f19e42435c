//go:build linux

package main

import (
	"context"
	"encoding/base64"
	"encoding/binary"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"strconv"
	"strings"

	"github.com/tidwall/gjson"
)

// The tools whose replies are large.
const (
	listTool  = "list_orders"
	textTool  = "print_orders"
	imageTool = "render_chart"
)

// orders returns a reply of 100 KB that holds 900 fresh UUIDs.
func orders(id string) []byte {
	b := fmt.Appendf(make([]byte, 0, 101<<10), `{"jsonrpc":"2.0","id":%s,"result":{"resultType":"complete","content":[],"structuredContent":{"orders":[`, id)
	for n := range 900 {
		hi, lo := rand.Uint64(), rand.Uint64()
		b = fmt.Appendf(b, `{"id":"%08x-%04x-4%03x-a%03x-%012x","status":"shipped","carrier":"parcel post","line":%4d,"paid":true},`,
			hi>>32, hi>>16&0xffff, hi&0xfff, lo>>52, lo&(1<<48-1), 1000+n)
	}
	return append(b[:len(b)-1], "]}}}"...)
}

// ordersInText returns the same orders as JSON within a text.
func ordersInText(id string) []byte {
	list := gjson.GetBytes(orders(id), "result.structuredContent").Raw
	return []byte(`{"jsonrpc":"2.0","id":` + id + `,"result":{"resultType":"complete","content":[{"type":"text","text":"` + strings.ReplaceAll(list, `"`, `\"`) + `"}]}}`)
}

// image returns a reply of 5 MB, nearly all of it fresh base64.
func image(id string) []byte {
	pixels := append(make([]byte, 0, 3_750_008), "\x89PNG\r\n\x1a\n"...)
	for len(pixels) < 3_750_000 {
		pixels = binary.LittleEndian.AppendUint64(pixels, rand.Uint64())
	}
	b := fmt.Appendf(make([]byte, 0, 5_001_000), `{"jsonrpc":"2.0","id":%s,"result":{"resultType":"complete","content":[{"type":"image","mimeType":"image/png","data":"`, id)
	return append(base64.StdEncoding.AppendEncode(b, pixels), `"}]}}`...)
}

func manyUUIDs(b *bench) error {
	return largeReplies(b, listTool, b.scaled(400), goal{"CPU against the relay, 100 KB replies of 900 UUIDs", "x", 3, 1.5})
}

func manyUUIDsInText(b *bench) error {
	return largeReplies(b, textTool, b.scaled(400), goal{what: "CPU against the relay, the same as JSON within a text", unit: "x"})
}

func images(b *bench) error {
	return largeReplies(b, imageTool, b.scaled(32), goal{"CPU against the relay, 5 MB images", "x", 8, 3})
}

func largeReplies(b *bench, tool string, calls int, g goal) error {
	relay, err := b.startRelay()
	if err != nil {
		return err
	}
	crosstalk, err := b.startCrosstalk(b.row)
	if err != nil {
		return err
	}
	rivals := []*rival{crosstalk, relay}
	for _, r := range rivals {
		if _, err := b.load(r, identities, 2*identities); err != nil {
			return err
		}
	}
	costs, err := alternate(b, len(rivals), func(i int) (float64, error) {
		r := rivals[i]
		before := r.settledCPU()
		err := b.inParallel(calls, func(ctx context.Context, next func() (int, bool)) (err error) {
			c, err := dial(ctx, r.addr)
			if err != nil {
				return err
			}
			defer c.close()
			for n, more := next(); more && err == nil; n, more = next() {
				err = c.call(b.tokens[n%identities], tool, r.sent.requests+n, "")
			}
			return err
		})
		r.sent.requests += calls
		return float64((r.settledCPU() - before).Microseconds()) / float64(calls), err
	})
	if err != nil {
		return err
	}
	b.table(tool+"\tproxy's CPU µs a call", fmt.Sprintf("crosstalk\t%.0f", median(costs[0])), fmt.Sprintf("relay\t%.0f", median(costs[1])))
	b.report(g, ratios(costs[0], costs[1]))
	return stop(rivals...)
}

// storeTool takes any text and shows it to its caller again.
const storeTool = "store_text"

var accented = strings.Fields(`le café déjà fermé à côté du théâtre où l'été dernier une élève très âgée répétait sa leçon près de la fenêtre
	für größere Bücher müssen wir später über die Brücke zurück während schöne Vögel fröhlich mañana también habrá reunión según él`)

// prose returns lines of accented words, about size bytes in all, escaped as Python writes JSON.
func prose(size int) (lines []string) {
	for size > 0 {
		line := make([]string, 12)
		for i := range line {
			line[i] = accented[rand.IntN(len(accented))]
		}
		text := strings.Join(line, " ") + "."
		lines = append(lines, strings.Trim(strconv.QuoteToASCII(text), `"`))
		size -= len(text) + 1
	}
	return lines
}

// patches has one user save prose, and another send it again as the added lines of a patch.
func patches(b *bench) error {
	const pairs = 5
	sizes := []int{100_000, 10_000}
	costs, err := alternate(b, len(sizes), func(i int) (float64, error) {
		r, err := b.startCrosstalk(fmt.Sprint(b.row, "-", sizes[i]))
		if err != nil {
			return 0, err
		}
		if _, err := b.load(r, identities, 2*identities); err != nil {
			return 0, err
		}
		c, err := dial(b.ctx, r.addr)
		if err != nil {
			return 0, err
		}
		defer c.close()
		before := r.settledCPU()
		for range pairs {
			lines := prose(sizes[i])
			for user, text := range []string{strings.Join(lines, `\n`), "+" + strings.Join(lines, `\n+`)} {
				r.sent.requests++
				if err := c.call(b.tokens[user], storeTool, r.sent.requests, `"text":"`+text+`"`); err != nil {
					return 0, err
				}
			}
		}
		cost := float64((r.settledCPU() - before).Microseconds()) / pairs
		return cost, stop(r)
	})
	if err != nil {
		return err
	}
	b.table("prose and its patch\tproxy's CPU µs", fmt.Sprintf("100 KB\t%.0f", median(costs[0])), fmt.Sprintf("10 KB\t%.0f", median(costs[1])))
	b.report(goal{"CPU for 10x the size of a patch of another user's prose", "x", 12, 10}, ratios(costs[0], costs[1]))
	return nil
}

// serverDown sends uploads, all at once, to a target on which nothing listens.
func serverDown(b *bench) error {
	uploads, text := b.scaled(600), `"text":"`+strings.Repeat("All is well. ", 1_000_000/13)+`"`
	peaks, err := alternate(b, 1, func(int) (float64, error) {
		nobody, release, err := deadAddr()
		if err != nil {
			return 0, err
		}
		defer release()
		r, err := b.startCrosstalkFor(b.row, nobody)
		if err != nil {
			return 0, err
		}
		defer r.kill()
		if err := capMemory(r.cmd.Process.Pid); err != nil {
			return 0, err
		}
		failures := make(chan error, uploads)
		for n := range uploads {
			go func() { failures <- b.upload(r, n, text) }()
		}
		for range uploads {
			if err := <-failures; err != nil {
				return 0, err
			}
		}
		r.settledCPU()
		peak, err := r.memoryKiB("VmHWM")
		return peak / 1024, err
	})
	if err == nil {
		b.report(goal{fmt.Sprintf("Peak memory, %d uploads of 1 MB to a server that is down", uploads), " MiB", 100, 50}, peaks[0])
	}
	return err
}

func (b *bench) upload(r *rival, id int, arguments string) error {
	head, tail := fmt.Sprintf(`{"jsonrpc":"2.0","id":%d,"method":"tools/call","params":{"name":%q,"arguments":{`, id, storeTool), "}}}"
	body := io.MultiReader(strings.NewReader(head), strings.NewReader(arguments), strings.NewReader(tail))
	req, err := http.NewRequestWithContext(b.ctx, http.MethodPost, "http://"+r.addr+"/mcp", body)
	if err != nil {
		return err
	}
	req.ContentLength = int64(len(head) + len(arguments) + len(tail))
	req.Header = http.Header{"Authorization": {"Bearer " + b.tokens[id%identities]}, "Content-Type": {"application/json"}}
	resp, err := new(http.Transport).RoundTrip(req)
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	if resp.StatusCode != http.StatusBadGateway {
		return fmt.Errorf("an upload was answered with %s", resp.Status)
	}
	return nil
}
