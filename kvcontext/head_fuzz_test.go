package kvcontext

import "testing"

func FuzzHead(f *testing.F) {
	f.Add(Head{Writer: "w", Machine: "a.b", State: "s", Status: "waiting", Started: 1 << 50, Due: 1, Summons: 3, Flags: HasParent}.String())
	for _, text := range []string{"", ",,,,,,,", ",,,,0,0,0,0,more", ",,,,-1,+1,-1,zzz", ",,,,0,0,zzzzzzzzzzzzzzzz,0"} {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		head, ok := parseHead(text)
		if again, okAgain := parseHead(head.String()); !okAgain || again != head || !ok && head != (Head{}) || head.Summons < 0 {
			t.Fatalf("it reads as %+v, and that as %+v", head, again)
		}
	})
}
