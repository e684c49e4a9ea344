package llm_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/stagebell/stagebell/client"
	"github.com/stagebell/stagebell/schemas"
	fake "github.com/stagebell/stagebell/stageworker/llm/internal/fakeprovider"
)

func TestSummariesAFallbackAndAFileOutlastSuspensions(t *testing.T) {
	const times = 12
	work := research(times)
	r := newRig(t, fake.Func(t, func(request *fake.Request) fake.Reply {
		if len(factsIn(request)) >= 2 {
			return spent
		}
		return work(request)
	}))
	spare := *r
	spare.server = fake.Func(t, func(request *fake.Request) fake.Reply {
		switch {
		case len(request.Body) > window:
			return fake.Failure(http.StatusBadRequest, "invalid_request_error", "prompt is too long")
		case isSummary(request):
			return listFacts(request)
		}
		return work(request)
	})
	tools, dug := r.dig(func() int { return 1500 })
	tools = strings.Replace(tools, "}", `, needs_approval: true, with: { customer: ann-4417 } }`, 1)
	first := entryOf(r.server, fake.Messages)
	first.Fallback = []schemas.Model{entryOf(spare.server, fake.Chat)}
	definition := reading("call: aide, input: Dig., attach: [front]", strings.Replace(aide(tools), "MODEL", schemas.JSON(first), 1))

	id := r.serve(definition).start(client.Start{Machine: "reading", Files: files("front", "map.png", photo)})
	for n := 1; n <= times; n++ {
		field := r.asked(id, fmt.Sprintf(`{"n":%d}`, n))[0]
		if int(dug.Load()) != n-1 {
			t.Fatalf("the tool has run %d times before approval %d", dug.Load(), n)
		}
		if n%4 == 0 {
			r.serve(definition) // by another worker
		}
		r.answer(id, field, "approve")
	}
	r.wantOutput(r.wait(id), "done")

	summaries, others := spare.taken()
	if len(summaries) < 2 || len(others) != times-1 || dug.Load() != times {
		t.Fatalf("the fallback wrote %d summaries and %d replies, and the tool ran %d times", len(summaries), len(others), dug.Load())
	}
	for i, request := range others {
		if wantFiles(t, request.Messages[0].Files, photo); len(factsIn(request)) != i+2 {
			t.Errorf("request %d has %v", i, factsIn(request))
		}
	}
	for _, request := range summaries {
		wantFiles(t, request.Messages[0].Files)
		wantIn(t, request.Messages[0].Text, "(the file map.png)", "!ann-4417")
	}
	var shown strings.Builder
	for entry, err := range r.Client().Transcript(r.ctx, id) {
		if err != nil {
			t.Fatal(err)
		}
		shown.WriteString(schemas.JSON(entry))
	}
	wantIn(t, shown.String(), `"type":"compacted"`, `"fallback":true`, "map.png", "!ann-4417", "!iVBOR")
	if got := strings.Count(shown.String(), `"type":"approved"`); got != times {
		t.Errorf("the transcript has %d approvals", got)
	}
}
