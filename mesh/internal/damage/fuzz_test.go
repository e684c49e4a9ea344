package damage

import (
	"bytes"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"
)

// A block of three messages has no flaw. With any byte changed, or anything added, it has one, and the messages
// before that place are still found.
func FuzzBlock(f *testing.F) {
	f.Add([]byte("body"), uint(0), byte(0), []byte(nil))
	f.Add([]byte{}, uint(3), byte(0x80), []byte(nil))
	f.Add([]byte("NATS/1.0\r\n\r\n"), uint(70), byte(1), make([]byte, 40))
	path := filepath.Join(f.TempDir(), "1"+blockSuffix)
	f.Fuzz(func(t *testing.T, body []byte, at uint, flip byte, added []byte) {
		const subject, messages = "a.b", 3
		var data []byte
		length := headBytes + len(subject) + len(body) + sumBytes
		for seq := range uint64(messages) {
			head := le.AppendUint64(le.AppendUint64(nil, seq+1), uint64(time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC).UnixNano()))
			h := hasher("S-1")
			h.Write(slices.Concat(head, []byte(subject), body))
			data = le.AppendUint16(append(le.AppendUint32(data, uint32(length)), head...), uint16(len(subject)))
			data = le.AppendUint64(append(append(data, subject...), body...), h.Sum64())
		}
		at %= uint(len(data))
		data[at] ^= flip
		if err := os.WriteFile(path, append(data, added...), 0o600); err != nil {
			t.Fatal(err)
		}
		b := &block{index: 1, path: path}
		if err := b.scan(&stream{name: "S"}, new(bytes.Buffer)); err != nil {
			t.Fatal(err)
		}
		whole := uint64(messages)
		if flip != 0 {
			whole = uint64(at) / uint64(length)
		}
		if (b.flaw == nil) != (flip == 0 && len(added) == 0) || b.highest != whole {
			t.Fatalf("with byte %d of %d changed, it has %d messages and the flaw %+v", at, len(data), b.highest, b.flaw)
		}
	})
}
