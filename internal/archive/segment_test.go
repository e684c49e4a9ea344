package archive

import (
	"fmt"
	"math/rand/v2"
	"reflect"
	"testing"

	"github.com/stagebell/stagebell/internal/stored"
)

func TestErasingMakesNoSegmentLarger(t *testing.T) {
	var entries []stored.Entry
	random := rand.NewChaCha8([32]byte{})
	for range 11 { // pairs that fill a block, and compress to half only while they share it
		data := make([]byte, blockBytes/2+500)
		_, _ = random.Read(data)
		for range 2 {
			entries = append(entries, stored.Entry{Seq: uint64(len(entries) + 1), Key: fmt.Sprintf("r%02d", len(entries)), Data: data})
		}
	}
	body := new(Packer).Encode(entries)
	edited, kept, err := Edit(body, func(e *stored.Entry) (bool, error) { return e.Seq != 1, nil })
	read, errRead := Decode(edited)
	if err != nil || errRead != nil || !reflect.DeepEqual(kept, entries[1:]) || !reflect.DeepEqual(read, kept) {
		t.Fatalf("kept %d and read %d of %d: %v, %v", len(kept), len(read), len(entries), err, errRead)
	}
	if len(edited) > len(body) {
		t.Errorf("%d bytes have become %d", len(body), len(edited))
	}
}
