package capture

import (
	"errors"
	"fmt"
	"os"

	"github.com/crosstalk/crosstalk/proxy/traffic"
)

// ReadOptions says how to find the callers in a HAR file. A capture needs none
// of it, since its callers were identified when it was written.
type ReadOptions struct {
	// Identity configures the recorder that identifies and redacts. Its Run, with
	// the server's URL as the default Target, opens each HAR file's events.
	Identity traffic.Options
	// Prepare, if set, is called once before the first HAR file is read, to label
	// opaque tokens or to trust keys.
	Prepare func(*traffic.Recorder) error
}

// Read passes the events of the inputs to an observer, as one timeline. It calls
// the observer on the caller's goroutine and decodes ahead on others. Captures
// are streamed; a HAR file is held in memory, since its entries have no order.
//
// The events of a single capture come as they were written. Several recordings
// are merged by time, each in its own order and with its own end; the starts of
// all inputs come first. Read then sets Source, from 1, renumbers Seq, and keeps
// the recordings' Exchange and Conn numbers apart.
//
// What is missing or damaged becomes a gap event. An error means that an input
// is unreadable, past a limit or nothing to audit; whatever the observer has seen
// by then is not the whole.
func Read(inputs []Input, opts ReadOptions, to traffic.Observer) error {
	if len(inputs) == 0 {
		return errors.New("there is nothing to read\nhint: name a capture or a HAR file")
	}
	if err := distinct(inputs); err != nil {
		return err
	}
	hars := &harReader{opts: opts}
	defer hars.close()
	var feeds []*feed
	defer func() {
		for _, f := range feeds {
			f.stop()
		}
	}()
	for _, in := range inputs {
		f, err := start(in, hars)
		if err != nil {
			return err
		}
		feeds = append(feeds, f)
	}
	return merge(feeds, to)
}

func start(in Input, hars *harReader) (*feed, error) {
	o, err := open(in)
	if err != nil {
		return nil, err
	}
	kind, err := o.sniff()
	if err == nil && kind == captureFile {
		return newFeed(func(emit func(item) bool) error {
			defer o.close()
			return (&lineReader{name: o.Name, in: o.text, lineLimit: maxLine, emit: emit}).run()
		}), nil
	}
	defer o.close()
	if err != nil {
		return nil, err
	}
	events, err := hars.read(o, kind)
	if err != nil {
		return nil, err
	}
	return newFeed(func(emit func(item) bool) error {
		for _, e := range events {
			if !emit(item{event: e}) {
				break
			}
		}
		return nil
	}), nil
}

// distinct refuses a file that is named twice: every reply in it would seem to
// have been delivered twice.
func distinct(inputs []Input) error {
	seen := map[string]os.FileInfo{}
	for _, in := range inputs {
		if in.Reader != nil {
			continue
		}
		info, err := os.Stat(in.Path)
		if err != nil {
			continue // opening it will say why
		}
		for path, other := range seen {
			if os.SameFile(info, other) {
				return fmt.Errorf("%s and %s are the same file\nhint: name each file once", path, in.Path)
			}
		}
		seen[in.Path] = info
	}
	return nil
}
