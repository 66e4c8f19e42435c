package practice

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"
)

// journalPoll is how often a stdio server looks for other processes' changes.
const journalPoll = 5 * time.Millisecond

type note struct {
	ID, Text string
	Owner    user
	Deleted  bool
}

func (n note) uri() string { return "note://" + n.Owner.Subject + "/" + n.ID }

// store keeps the notes. Processes share one through a journal that each of
// them appends to and replays, so that all see the changes in one order.
type store struct {
	// changed is told of each change, in order.
	changed func(note)

	mu      sync.Mutex
	notes   []note
	journal string
	applied int // bytes of the journal
}

// share moves the store to a journal in dir.
func (s *store) share(dir string) error {
	s.journal = filepath.Join(dir, "notes.jsonl")
	if err := s.appendToJournal(nil); err != nil {
		return fmt.Errorf("opening the notes: %w\nhint: name a folder that exists and can be written", err)
	}
	return s.catchUp()
}

func (s *store) appendToJournal(line []byte) error {
	file, err := os.OpenFile(s.journal, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return err
	}
	defer file.Close()
	_, err = file.Write(line)
	return err
}

// put adds, replaces or deletes a note.
func (s *store) put(n note) error {
	if s.journal == "" {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.apply(n)
		return nil
	}
	line, err := json.Marshal(n)
	if err != nil {
		return err
	}
	if err := s.appendToJournal(append(line, '\n')); err != nil {
		return err
	}
	return s.catchUp()
}

// where returns the notes that match, oldest first.
func (s *store) where(match func(note) bool) ([]note, error) {
	if err := s.catchUp(); err != nil {
		return nil, err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(s.notes), func(n note) bool { return !match(n) }), nil
}

// catchUp applies the journal's new whole lines.
func (s *store) catchUp() error {
	if s.journal == "" {
		return nil
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	journal, err := os.ReadFile(s.journal)
	if err != nil {
		return err
	}
	for line := range bytes.Lines(journal[min(s.applied, len(journal)):]) {
		if !bytes.HasSuffix(line, []byte("\n")) {
			break
		}
		var n note
		if err := json.Unmarshal(line, &n); err != nil {
			return fmt.Errorf("reading %s: %w", s.journal, err)
		}
		s.applied += len(line)
		s.apply(n)
	}
	return nil
}

func (s *store) apply(n note) {
	s.notes = slices.DeleteFunc(s.notes, func(old note) bool { return old.ID == n.ID })
	if !n.Deleted {
		s.notes = append(s.notes, n)
	}
	s.changed(n)
}
