package command

import (
	"bytes"
	"io"
	"reflect"
	"slices"
	"testing"

	"github.com/rs/zerolog"
)

// A call hears the same however a program's output is divided, and nothing unless a line has its id.
func FuzzLines(f *testing.F) {
	for _, printed := range []string{
		"a log\n\n" + `{"id":"own-1","stream":"a"}` + "\r\n" + `{"id":"own-1","output":"b","usage":{"cost":1}}` + "\n" + `{"id":"own-1","output":"late"}` + "\n",
		`{"id":"own-2","output":"another's"}` + "\n" + `{"output":"nobody's"}` + "\n", `{'id': 'own-1', 'data': nan}` + "\n",
		`{"id":"own-1","needs":{"a":{"ask":"?","values":["x"]}},"saved":1}` + "\n",
	} {
		f.Add([]byte(printed), uint8(0))
	}
	type heard struct {
		streamed []string
		outcome  *outcome
		err      error
	}
	hear := func(printed []byte, size int) (h heard) {
		s := newSession(agent{args: []string{"program"}}, printer{log: zerolog.Nop(), echo: io.Discard})
		s.answered.Store(true) // or a stray result would set a timer
		l := listener{func(text string) { h.streamed = append(h.streamed, text) }, make(chan outcome, 1)}
		s.prefix, s.open["own-1"] = "own-", l
		for piece := range slices.Chunk(printed, size) {
			if _, h.err = s.Write(piece); h.err != nil {
				break
			}
		}
		if len(l.done) > 0 {
			h.outcome = new(<-l.done)
		}
		return h
	}
	f.Fuzz(func(t *testing.T, printed []byte, size uint8) {
		whole := hear(printed, len(printed)+1)
		if pieces := hear(printed, int(size)+1); !reflect.DeepEqual(whole, pieces) {
			t.Fatalf("%q is heard as %+v at once, and as %+v in pieces", printed, whole, pieces)
		}
		named := bytes.Contains(printed, []byte("own-1")) || bytes.Contains(printed, []byte(`\u`))
		if !named && (whole.streamed != nil || whole.outcome != nil) {
			t.Fatalf("%q gives a call that it does not name %+v", printed, whole)
		}
	})
}
