package tally

import (
	"path/filepath"
	"testing"
)

// The queue is such a stream. A claim to it would match no stream at the next start, which would then be refused.
func TestNothingIsClaimedOfAStreamThatNoCountHasTaken(t *testing.T) {
	path := filepath.Join(t.TempDir(), "tally")
	tally, err := Open(path)
	if err != nil {
		t.Fatal(err)
	}
	defer tally.Close()
	for stream, note := range map[string]func(string) (func(), error){
		"deleted": tally.Deleting,
		"purged":  func(stream string) (func(), error) { return tally.Removing(stream, 0, Any) },
	} {
		if _, err := note(stream); err != nil {
			t.Fatal(err)
		}
		tally.Stored(stream, 7)
	}
	if claims, err := Read(path); err != nil || len(claims) > 0 {
		t.Errorf("got %+v, %v", claims, err)
	}
}
