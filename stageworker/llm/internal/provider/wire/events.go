package wire

import (
	"bufio"
	"bytes"
	"encoding/json"
	"io"
	"iter"
)

// events yields the data of each server-sent event that has some, up to the end of the body or an error. The last
// may lack its blank line. Servers send errors and unstreamed replies as bare JSON under any media type, so lines
// that belong to no event are one more, if together they are JSON.
func events(body io.Reader) iter.Seq[[]byte] {
	return func(yield func([]byte) bool) {
		lines := bufio.NewReader(body)
		var data, bare []byte
		for ended := false; !ended; {
			line, err := lines.ReadBytes('\n')
			ended = err != nil
			field, value, _ := bytes.Cut(bytes.TrimSpace(line), []byte(":"))
			switch string(field) {
			case "data":
				data = append(append(data, value...), '\n')
			case "", "event", "id", "retry":
			default:
				bare = append(bare, line...)
			}
			if !ended && len(bytes.TrimSpace(line)) > 0 {
				continue
			}
			if event := bytes.TrimSpace(data); len(event) > 0 && !yield(event) {
				return
			}
			data = nil
		}
		if json.Valid(bare) {
			yield(bytes.TrimSpace(bare))
		}
	}
}
