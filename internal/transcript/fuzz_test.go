package transcript_test

import (
	"encoding/json"
	"reflect"
	"slices"
	"testing"

	"github.com/stagebell/stagebell/internal/transcript"
)

// The coordinator reads whatever any worker has saved. Its entries can be sent on, and a reader that begins at a reply
// goes on as one that has read all before it.
func FuzzCheckpoint(f *testing.F) {
	const reply = `{"v":2,"events":[{"time":"2026-03-31T14:30:00Z","request":{"began":"2026-03-31T14:29:00Z"},"message":{"role":"assistant","calls":[{"id":"a","name":"f"}]}}]}`
	f.Add([]byte(reply), []byte(`{"v":2,"events":[{"approval":{"index":-1},"outcome":{"index":0,"staged":{"a":1}},"compaction":{"turns":1},"note":"a","failed":"b"}]}`))
	f.Add([]byte(`{"v":1,"events":[{"begin":{"tools":[{"parameters":{}}]},"attempt":{}},{"note":"a"},{"message":{}},{"usage":{"requests":1,"cost":1e308}}]}`), []byte(reply))
	f.Add([]byte(`{"v":2,"events":[{"time":"0000-01-01T00:00:00+01:00","note":"a"}]}`), []byte("a checkpoint of another kind"))
	f.Fuzz(func(t *testing.T, first, second []byte) {
		var all, late transcript.Reader
		_, _, _ = all.Read([]byte(reply))
		entries, hasReply, err := all.Read(first)
		isReply := func(e transcript.Entry) bool { return e.Type == transcript.KindReply }
		if err != nil && entries != nil || hasReply != slices.ContainsFunc(entries, isReply) {
			t.Fatalf("%s gives %+v, %v, %v", first, entries, hasReply, err)
		}
		if _, err := json.Marshal(entries); err != nil {
			t.Fatalf("%s cannot be shown: %v", first, err)
		}
		if !hasReply {
			first = []byte(reply)
		}
		_, _, _ = late.Read(first)
		want, _, _ := all.Read(second)
		if got, _, _ := late.Read(second); !reflect.DeepEqual(got, want) {
			t.Fatalf("after %s, %s gives %+v, want %+v", first, second, got, want)
		}
	})
}
