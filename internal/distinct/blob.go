package distinct

import (
	"sync"

	"github.com/segmentio/asm/base64"

	"github.com/crosstalk/crosstalk/internal/scan"
)

// blobPiece is how much of a file in base64 is tested at once.
const blobPiece = 2 << 10

var pieces = sync.Pool{New: func() any { return new([blobPiece]byte) }}

// BlobLength returns how much of a text's start is standard base64, as the middle of
// an image is, rounded down to a multiple of 2 KiB. Decoding is the quickest way to tell.
func BlobLength(text string) (length int) {
	if len(text) < blobPiece || run(text[:MaxLength], 0, inBlob) < MaxLength {
		return 0
	}
	decoded := pieces.Get().(*[blobPiece]byte)
	defer pieces.Put(decoded)
	for ; length+blobPiece <= len(text); length += blobPiece {
		// The decoder steps over line breaks, and then has less to show.
		if n, err := base64.RawStdEncoding.Decode(decoded[:], scan.Bytes(text[length:length+blobPiece])); err != nil || n != blobPiece/4*3 {
			break
		}
	}
	return length
}

// blobEnd is run for the class inBlob.
func blobEnd(text string, from int) int {
	end := run(text[:min(from+blobPiece, len(text))], from, inBlob)
	if end < from+blobPiece {
		return end
	}
	return run(text, end+BlobLength(text[end:]), inBlob)
}
