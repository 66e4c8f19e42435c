// Package wire says what the bytes of an HTTP exchange are: it undoes content
// codings within a size limit, turns bytes into text, and tells MCP from other traffic.
package wire

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"sync"

	"github.com/andybalholm/brotli"
	"github.com/klauspost/compress/flate"
	"github.com/klauspost/compress/zlib"
	"github.com/klauspost/compress/zstd"
)

// MaxMessage is the size of the largest message that is analysed, both as it
// travels and decoded: a payload of 32 MiB, with room for its envelope.
const MaxMessage = 33 << 20

const maxCodings = 4

// The reasons for which a body cannot be decoded.
var (
	ErrTooLarge = fmt.Errorf("a message is larger than %d MiB", MaxMessage>>20)
	ErrCoding   = errors.New("a message has a content coding other than gzip, deflate, br and zstd")
	ErrCorrupt  = errors.New("a message is not in the content coding that it names, or has bytes beside its content")
)

// inflating lets one large body be decoded at a time. A few kilobytes can swell
// to the limit, and many at once would exhaust memory. Its holder waits on no peer.
var inflating sync.Mutex

// IsCoded reports whether a Content-Encoding names any coding.
func IsCoded(encoding string) bool {
	return encoding != "" && !strings.EqualFold(encoding, "identity")
}

// Decode undoes a Content-Encoding. It returns body itself if there is none.
// Its error is ErrTooLarge, ErrCoding or ErrCorrupt.
func Decode(encoding string, body []byte) ([]byte, error) {
	decoded, _, err := DecodeAll(encoding, body, false)
	return decoded, err
}

// DecodeAll is Decode, and also returns what [Decoder.Skipped] does. Of a body
// that was cut short, it returns as much as a receiver could have made of it.
func DecodeAll(encoding string, body []byte, cut bool) (decoded []byte, skipped []string, err error) {
	if len(body) > MaxMessage {
		return nil, nil, ErrTooLarge
	}
	if len(body) == 0 || !IsCoded(encoding) {
		return body, nil, nil
	}
	r, err := NewDecoder(encoding, bytes.NewReader(body))
	if err != nil {
		return nil, nil, err
	}
	defer r.Close()
	const small = 1 << 20
	decoded, err = io.ReadAll(io.LimitReader(r, small))
	if err == nil && len(decoded) == small {
		inflating.Lock()
		defer inflating.Unlock()
		decoded, err = io.ReadAll(io.LimitReader(io.MultiReader(bytes.NewReader(decoded), r), MaxMessage+1))
	}
	switch {
	case len(decoded) > MaxMessage, errors.Is(err, zstd.ErrWindowSizeExceeded), errors.Is(err, zstd.ErrDecoderSizeExceeded):
		return nil, nil, ErrTooLarge
	case err != nil && (!cut || !errors.Is(err, io.ErrUnexpectedEOF)):
		return nil, nil, ErrCorrupt
	}
	return decoded, r.Skipped(), nil
}

// NewDecoder undoes a Content-Encoding on a stream, and may read from it at
// once. Its error is ErrCoding or ErrCorrupt. Closing it does not close from.
func NewDecoder(encoding string, from io.Reader) (*Decoder, error) {
	codings := strings.Split(strings.ToLower(encoding), ",")
	if len(codings) > maxCodings {
		return nil, ErrCoding
	}
	d := &Decoder{Reader: from}
	for i, coding := range slices.Backward(codings) {
		if i < len(codings)-1 {
			// Codings multiply each other's swelling, and the inner one may never yield a byte to count.
			outer := bufio.NewReader(d.Reader)
			d.Reader = io.MultiReader(io.LimitReader(outer, MaxMessage), nothingMore{outer})
		}
		if err := d.push(strings.TrimSpace(coding)); err != nil {
			d.Close()
			return nil, err
		}
	}
	return d, nil
}

// Decoder reads the content of a coded stream.
type Decoder struct {
	io.Reader
	zstd        []*zstd.Decoder
	skipped     []string
	skippedSize int
}

func (d *Decoder) push(coding string) (err error) {
	switch coding {
	case "", "identity":
	case "gzip", "x-gzip":
		d.Reader = &gzipMembers{decoder: d, from: bufio.NewReader(d.Reader)}
	case "deflate":
		// The name means zlib, but some servers send the bare stream.
		r := bufio.NewReader(d.Reader)
		if head, _ := r.Peek(2); len(head) == 2 && head[0]&0x0f == 8 && (uint(head[0])<<8|uint(head[1]))%31 == 0 {
			d.Reader, err = zlib.NewReader(r)
		} else {
			d.Reader = flate.NewReader(r)
		}
		d.Reader = io.MultiReader(d.Reader, nothingMore{r})
	case "br":
		d.Reader = brotli.NewReader(d.Reader)
	case "zstd":
		var z *zstd.Decoder
		frames := &zstdFrames{decoder: d, from: bufio.NewReader(d.Reader)}
		if z, err = zstd.NewReader(frames, zstd.WithDecoderConcurrency(1), zstd.WithDecoderLowmem(true), zstd.WithDecoderMaxWindow(MaxMessage)); err == nil {
			d.Reader, d.zstd = z, append(d.zstd, z)
		}
	default:
		return ErrCoding
	}
	if err != nil {
		return ErrCorrupt
	}
	return nil
}

// Close frees the decoder's memory.
func (d *Decoder) Close() error {
	for _, z := range d.zstd {
		z.Close()
	}
	return nil
}

// nothingMore fails if bytes are left, such as those after a deflate stream, which its reader ignores.
type nothingMore struct{ from *bufio.Reader }

func (n nothingMore) Read([]byte) (int, error) {
	if _, err := n.from.Peek(1); err != nil {
		return 0, err
	}
	return 0, ErrCorrupt
}
