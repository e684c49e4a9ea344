//go:build linux

package bench

import (
	"fmt"
	"testing"

	"github.com/stagebell/stagebell/integration/internal/rig"
)

// BenchmarkTranscript reads that of a chat of n turns in one run.
func BenchmarkTranscript(b *testing.B) {
	eachSize(b, 100, func(b *testing.B, n int) {
		yaml := fmt.Sprintf("agents: [{ id: aide, type: react, model: %s, memory: {} }]\n---"+rounds, quickModel(b), "aide")
		s := newServed(b, rig.Write(b, b.TempDir(), "chat.yaml", yaml))
		s.timed("chat", func() error { return s.rounds("chat", n, 1) })
		s.age()
		s.counted("cli", n, s.prints("\nreply\n", "transcript", "chat"))
		entries := s.prints("\n", "transcript", "chat", "--json")()
		s.counted("client", entries, yields(s.stage, s.Transcript(s.ctx, "chat")))
		s.counted("http", entries, s.pages("/v1/runs/chat/transcript?"))
		s.counted("page", 1, func() int { return min(s.shows("aide", "/runs/chat/transcript")(), 1) })
	})
}
