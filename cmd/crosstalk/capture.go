package main

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/crosstalk/crosstalk/cmd/crosstalk/internal/rig"
	"github.com/crosstalk/crosstalk/proxy/capture"
	"github.com/crosstalk/crosstalk/proxy/traffic"
)

// lateCapture keeps the first events in memory and touches its file only once
// the run is under way. So an error at start-up leaves no empty capture to be in
// the way of the next try, and truncates no old one. A nil lateCapture does nothing.
type lateCapture struct {
	path      string
	overwrite bool
	onError   func(error)

	mu           sync.Mutex
	waiting      []*traffic.Event
	waitingBytes int
	writer       *capture.Writer
	err          error
}

// A run that has recorded this much is under way, answered or not.
const (
	maxWaiting = 1 << 20
	eventSize  = 1 << 10
)

func (a *app) newLateCapture(onError func(error)) (*lateCapture, error) {
	name, overwrite := a.flags.capture, a.flags.overwrite
	if name == "" {
		return nil, nil
	}
	path := strings.NewReplacer("{time}", time.Now().UTC().Format("20060102T150405Z"), "{pid}", strconv.Itoa(os.Getpid())).Replace(name)
	if err := checkCapture(path, overwrite); err != nil {
		return nil, err
	}
	c := &lateCapture{path: path, overwrite: overwrite, onError: onError}
	if info, err := os.Stat(path); err == nil && !info.Mode().IsRegular() {
		return c, a.awaitReader(c)
	}
	return c, nil
}

// awaitReader opens a capture that is a pipe or a device before the run starts. It
// holds nothing to lose, and opening it can wait for ever, which a signal must end.
func (a *app) awaitReader(c *lateCapture) error {
	hint := "start a program that reads " + c.path + ", or capture to a regular file"
	opened := make(chan error, 1)
	go func() { opened <- c.open() }()
	for slow := time.After(time.Second); ; {
		select {
		case err := <-opened:
			return err
		case <-slow:
			a.Log.Warn().Str("hint", hint).Msg("waiting for a reader of the capture")
		case <-a.stop.Done():
			return fmt.Errorf("the run did not start, because nobody reads the capture %s\nhint: %s", c.path, hint)
		}
	}
}

func checkCapture(path string, overwrite bool) error {
	info, err := os.Stat(path)
	switch {
	case path == "-":
		return errors.New("a capture cannot go to standard output\nhint: give --capture the name of a file")
	case err == nil && info.IsDir():
		return fmt.Errorf("the capture %s is a folder\nhint: name a file, as in %s", path, filepath.Join(path, "run.jsonl"))
	case err == nil && info.Mode().IsRegular() && !overwrite:
		return fmt.Errorf("the capture %s already exists\nhint: add --overwrite to replace it, or name another file; {time} in a name makes a new one for each run", path)
	case err == nil:
		return nil
	}
	trial, err := os.CreateTemp(filepath.Dir(path), ".crosstalk-capture-*")
	if err != nil {
		return fmt.Errorf("cannot create the capture %s: %w\nhint: name a file in a folder that exists and that you may write to", path, cause(err))
	}
	trial.Close()
	return os.Remove(trial.Name())
}

// Observe opens the file at the server's first answer, if nobody has yet.
func (c *lateCapture) Observe(e *traffic.Event) {
	c.mu.Lock()
	defer c.mu.Unlock()
	switch {
	case c.writer != nil:
		c.writer.Observe(e)
	case c.err == nil:
		c.waiting = append(c.waiting, e)
		if c.waitingBytes += eventSize + len(e.Body); rig.IsAnswer(e) || c.waitingBytes > maxWaiting {
			if c.create(); c.err != nil {
				c.onError(c.err)
			}
		}
	}
}

// open creates the file, unless that has been tried.
func (c *lateCapture) open() error {
	if c == nil {
		return nil
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.writer == nil && c.err == nil {
		c.create()
	}
	return c.err
}

func (c *lateCapture) create() {
	if c.writer, c.err = capture.Create(c.path, c.overwrite, c.onError); c.err == nil {
		for _, e := range c.waiting {
			c.writer.Observe(e)
		}
	}
	c.waiting = nil
}

// close finishes the file, if it was opened. The recorder must be closed.
func (c *lateCapture) close() error {
	switch {
	case c == nil:
		return nil
	case c.writer == nil:
		return c.err
	}
	return c.writer.Close()
}

// cause drops the operation and the path from a file error.
func cause(err error) error {
	if failed, ok := errors.AsType[*os.PathError](err); ok {
		return failed.Err
	}
	return err
}
