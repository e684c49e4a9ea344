// Package ledger is the file in which workers note each execution of a call.
package ledger

import (
	"cmp"
	"encoding/json"
	"io"
	"os"
	"regexp"
	"strings"
	"time"

	"github.com/stagebell/stagebell/stageworker"
)

// Entry is one execution, noted as it began.
type Entry struct {
	Root, Key, State string
	Tag              string   // of its output
	Saw              []string // the tags in its input
	Worker           int      // its PID
	Time             time.Time
}

// Tags matches the tags in a text, each with its "#".
var Tags = regexp.MustCompile(`#\w+`)

// Append notes an execution in one write, so that several workers can share a file.
func Append(file io.Writer, call *stageworker.Call, tag, input string) error {
	return json.NewEncoder(file).Encode(Entry{
		Root: cmp.Or(call.Root, call.Run), Key: call.Key, State: call.State,
		Tag: "#" + tag, Saw: Tags.FindAllString(input, -1), Worker: os.Getpid(), Time: time.Now(),
	})
}

// Parse returns a ledger's entries by root run, oldest first.
func Parse(text string) (map[string][]Entry, error) {
	entries := map[string][]Entry{}
	for line := range strings.Lines(text) {
		if !strings.HasSuffix(line, "\n") {
			break // it is being written
		}
		// A kill can cut a write short, and the next entry then goes on in the same line.
		var e Entry
		if err := json.Unmarshal([]byte(line[max(0, strings.LastIndex(line, "{")):]), &e); err != nil {
			return nil, err
		}
		entries[e.Root] = append(entries[e.Root], e)
	}
	return entries, nil
}
