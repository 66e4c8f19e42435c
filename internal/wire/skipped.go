package wire

import (
	"bufio"
	"errors"
	"io"
	"strings"
	"unicode/utf8"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zstd"
	"golang.org/x/text/encoding/charmap"
)

// This file finds the bytes that the codings' libraries step over, and a client
// still gets. They go to Decoder.Skipped, or are ErrCorrupt where they cannot.

// maxSkipped bounds what waits for Skipped. It is less than a message's headers may hold.
const maxSkipped = 128 << 10

// Skipped returns the text that the codings held beside the content, since it was last called.
func (d *Decoder) Skipped() []string {
	skipped := d.skipped
	d.skipped, d.skippedSize = nil, 0
	return skipped
}

func (d *Decoder) skip(parts ...string) error {
	for _, part := range parts {
		if d.skippedSize += len(part); d.skippedSize > maxSkipped {
			return ErrCorrupt
		}
		if part != "" {
			d.skipped = append(d.skipped, strings.ToValidUTF8(part, " "))
		}
	}
	return nil
}

// gzipMembers reads one member at a time, since each has a header of its own.
type gzipMembers struct {
	decoder  *Decoder
	from     *bufio.Reader
	member   gzip.Reader
	inMember bool
}

func (g *gzipMembers) Read(b []byte) (n int, err error) {
	for n == 0 && err == nil {
		if !g.inMember {
			if err := g.readHeader(); err != nil {
				return 0, err
			}
		}
		if n, err = g.member.Read(b); err == io.EOF { //nolint:errorlint // a wrapped one is no clean end
			g.inMember, err = false, nil
		}
	}
	return n, err
}

func (g *gzipMembers) readHeader() error {
	if _, err := g.from.Peek(1); err != nil {
		return err
	}
	if g.member.Reset(g.from) != nil {
		return ErrCorrupt // even if it is only cut short, as what came of it is lost
	}
	g.member.Multistream(false)
	g.inMember = true
	return g.decoder.skip(string(g.member.Extra), asWritten(g.member.Name), asWritten(g.member.Comment))
}

// asWritten restores UTF-8 that gzip's reader took for Latin-1.
func asWritten(text string) string {
	if raw, err := charmap.ISO8859_1.NewEncoder().String(text); err == nil && utf8.ValidString(raw) {
		return raw
	}
	return text
}

// zstdFrames takes the skippable frames out of a zstd stream. To find them, it follows the sizes of all others.
type zstdFrames struct {
	decoder *Decoder
	from    *bufio.Reader
	left    int // of the current header or block
	inFrame bool
	sumSize int // of the checksum after the frame's last block
}

func (z *zstdFrames) Read(b []byte) (n int, err error) {
	for z.left == 0 {
		if _, err := z.from.Peek(1); err != nil {
			return 0, err
		}
		next := z.nextFrame
		if z.inFrame {
			next = z.nextBlock
		}
		if next() != nil {
			return 0, ErrCorrupt
		}
	}
	if n, err = z.from.Read(b[:min(len(b), z.left)]); err != nil {
		return n, ErrCorrupt // the library gives up nothing of half a block, which may be plain text
	}
	z.left -= n
	return n, nil
}

func (z *zstdFrames) nextFrame() error {
	var h zstd.Header
	// To look further ahead than the header goes could wait for the next event.
	for size, err := 1, io.ErrUnexpectedEOF; err != nil; size++ {
		head, peekErr := z.from.Peek(size)
		if peekErr != nil || !errors.Is(err, io.ErrUnexpectedEOF) {
			return ErrCorrupt
		}
		err = h.Decode(head)
	}
	if !h.Skippable {
		if z.left, z.inFrame, z.sumSize = h.HeaderSize, true, 0; h.HasCheckSum {
			z.sumSize = 4
		}
		return nil
	}
	if h.SkippableSize > maxSkipped {
		return ErrCorrupt
	}
	frame := make([]byte, h.HeaderSize+int(h.SkippableSize))
	if _, err := io.ReadFull(z.from, frame); err != nil {
		return err
	}
	return z.decoder.skip(string(frame[h.HeaderSize:]))
}

// nextBlock reads a block's header, as in RFC 8878, section 3.1.1.2.
func (z *zstdFrames) nextBlock() error {
	const headSize, runOfOneByte = 3, 1
	head, err := z.from.Peek(headSize)
	if err != nil {
		return err
	}
	bits := int(head[0]) | int(head[1])<<8 | int(head[2])<<16
	last, kind, size := bits&1 == 1, bits>>1&3, bits>>3
	if kind == runOfOneByte {
		size = 1
	}
	if z.left, z.inFrame = headSize+size, !last; last {
		z.left += z.sumSize
	}
	return nil
}
