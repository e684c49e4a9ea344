package index

import (
	"errors"
	"testing"
)

// A row that was left would link its original to whichever run is next born at that place.
func TestAClearedIndexKnowsNoFork(t *testing.T) {
	x, err := Open("", "test", nil)
	if err != nil {
		t.Fatal(err)
	}
	defer x.Close()
	var left int64
	err = errors.Join(
		x.apply(t.Context(), func(b *batch) { b.run("insert into forks values ('original', 1, 7)") }),
		x.Clear(t.Context()),
		x.apply(t.Context(), func(b *batch) { left = b.number("select count(*) from forks") }))
	if err != nil || left != 0 {
		t.Errorf("%d are left, %v", left, err)
	}
}
