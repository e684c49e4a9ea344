package main

import (
	"fmt"
	"log"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"time"
)

// ledger is the shop's effects: a line for each, under the idempotency key of the request that had it.
// A request may come twice, and this is all that a service needs to have its effect once.
type ledger struct {
	dir   string
	mu    sync.Mutex
	file  *os.File
	lines map[string]line // by key
}

type line struct{ number, order int }

func openLedger(dir string) (*ledger, error) {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, err
	}
	path := filepath.Join(dir, "ledger")
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_APPEND|os.O_CREATE|os.O_SYNC, 0o600)
	if err != nil {
		return nil, err
	}
	text, err := os.ReadFile(path)
	l := &ledger{dir: dir, file: file, lines: map[string]line{}}
	for entry := range strings.Lines(string(text)) {
		key, rest, _ := strings.Cut(entry, "\t")
		digits, _, _ := strings.Cut(rest, " ")
		order, _ := strconv.Atoi(digits)
		l.lines[key] = line{len(l.lines) + 1, order}
	}
	return l, err
}

// do has an effect unless its key has had one, and returns the JSON of a reply. While the file EFFECT.stall is
// there, it does not return: that is the worst moment for a crash.
func (l *ledger) do(key string, order int, effect, detail string) []byte {
	l.mu.Lock()
	if _, done := l.lines[key]; !done {
		if _, err := fmt.Fprintf(l.file, "%s\t%d %s %s\n", key, order, effect, strings.Join(strings.Fields(detail), " ")); err != nil {
			log.Fatal(err)
		}
		l.lines[key] = line{len(l.lines) + 1, order}
	} else {
		fmt.Println("asked again:", order, effect)
	}
	reply := fmt.Appendf(nil, `{"id": %d}`, l.lines[key].number)
	l.mu.Unlock()
	for l.has(effect + ".stall") {
		time.Sleep(50 * time.Millisecond)
	}
	return reply
}

// undo takes back the effect of a key. That may have had none, if its request was lost.
func (l *ledger) undo(key, effect, detail string) []byte {
	l.mu.Lock()
	first, done := l.lines[key]
	l.mu.Unlock()
	if !done {
		return []byte("{}")
	}
	return l.do("undo-"+key, first.order, effect, detail)
}

func (l *ledger) has(name string) bool {
	_, err := os.Stat(filepath.Join(l.dir, name))
	return err == nil
}
