package stored

import (
	"testing"

	"github.com/stagebell/stagebell/schemas"
)

func FuzzHead(f *testing.F) {
	f.Add(Head{Writer: "w", Machine: "a.b", State: "s", Status: "waiting", Started: 1 << 50, Due: 1, Summons: 3, Flags: HasParent}.String())
	for _, text := range []string{"", ",,,,,,,", ",,,,0,0,0,0,more", ",,,,-1,+1,-1,zzz", ",,,,0,0,zzzzzzzzzzzzzzzz,0"} {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		head, ok := ParseHead(text)
		if again, okAgain := ParseHead(head.String()); !okAgain || again != head || !ok && head != (Head{}) || head.Summons < 0 {
			t.Fatalf("it reads as %+v, and that as %+v", head, again)
		}
	})
}

func TestAHeadSurvivesItsHeader(t *testing.T) {
	want := Head{Writer: "w", Machine: "a.b", State: "s", Status: schemas.StatusWaiting, Started: 1 << 50, Due: 7, Summons: 1000, Flags: Announces}
	for _, parent := range []string{"", "p"} {
		want.Parent, want.Root, want.Takes = parent, parent+parent, Names(len(parent))*(1<<32-1)
		if got, ok := ParseHead(want.String()); !ok || got != want {
			t.Errorf("got %+v, want %+v", got, want)
		}
	}
	if _, ok := ParseHead("w,m,s,running"); ok {
		t.Error("half a head was read")
	}
}
