package damage

import (
	"bytes"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"
)

// A block of three messages has no flaw. With any bit flipped, or anything added, it has one, and the messages
// before that place are still found. They have a header, as the mesh's own all do: without one, no checksum shows where
// a subject ends.
func FuzzBlock(f *testing.F) {
	f.Add([]byte("body"), uint(0), false, []byte(nil))
	f.Add([]byte{}, uint(8*3+7), true, []byte(nil))
	f.Add([]byte("\r\n\r\n"), uint(8*20), true, make([]byte, 40))
	path := filepath.Join(f.TempDir(), "1"+blockSuffix)
	f.Fuzz(func(t *testing.T, body []byte, bit uint, flip bool, added []byte) {
		const subject, headers, messages = "a.b", "NATS/1.0\r\nV: 1\r\n\r\n", 3
		var data []byte
		length := headBytes + len(subject) + 4 + len(headers) + len(body) + sumBytes
		for seq := range uint64(messages) {
			head := le.AppendUint64(le.AppendUint64(nil, seq+1), uint64(time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC).UnixNano()))
			h := hasher("S-1")
			h.Write(slices.Concat(head, []byte(subject+headers), body))
			data = le.AppendUint16(append(le.AppendUint32(data, uint32(length)|hasHeaders), head...), uint16(len(subject)))
			data = le.AppendUint32(append(data, subject...), uint32(len(headers)))
			data = le.AppendUint64(append(append(data, headers...), body...), h.Sum64())
		}
		at, whole := bit/8%uint(len(data)), uint64(messages)
		if flip {
			data[at] ^= 1 << (bit % 8)
			whole = uint64(at) / uint64(length)
		}
		if err := os.WriteFile(path, append(data, added...), 0o600); err != nil {
			t.Fatal(err)
		}
		b := &block{index: 1, path: path}
		if err := b.scan(&stream{name: "S"}, new(bytes.Buffer)); err != nil {
			t.Fatal(err)
		}
		if (b.flaw == nil) != (!flip && len(added) == 0) || b.highest != whole {
			t.Fatalf("with byte %d of %d changed, it has %d messages and the flaw %+v", at, len(data), b.highest, b.flaw)
		}
	})
}
