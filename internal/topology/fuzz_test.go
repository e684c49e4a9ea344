package topology

import (
	"strings"
	"testing"

	"github.com/nats-io/nats-server/v2/server"
)

// The server's own idea of subjects is the judge.
func FuzzAppSubject(f *testing.F) {
	for _, seed := range []string{"orders.*.created", "orders.>", "n.api", "n=relay.x", "stagebell.x", "*.x", "$JS.API", "_INBOX.x", "a..b", "a.>.b", "a b"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, filter string) {
		if CheckAppFilter("n", filter) != nil {
			return
		}
		if !server.IsValidSubject(filter) || strings.ContainsAny(filter, " \t\r\n") || CheckAppSubject("n", filter) == nil && !server.IsValidLiteralSubject(filter) {
			t.Fatal("it is taken for a subject")
		}
		for _, own := range []string{"n.>", "stagebell.>", "n=relay.>", "$JS.>", "$KV.>", "$SYS.>", "_INBOX.>"} {
			if server.SubjectsCollide(filter, own) {
				t.Fatalf("it reaches %s", own)
			}
		}
	})
}
