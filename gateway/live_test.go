package gateway

import (
	"bufio"
	"context"
	"net/http"
	"strings"
	"testing"

	"github.com/stagebell/stagebell/client"
	"github.com/stagebell/stagebell/stageworker"
)

func TestAPageJoinsAChildsCallAndHearsNothingOfOtherRuns(t *testing.T) {
	t.Parallel()
	r, spoken, finish := newRig(t), make(chan struct{}), make(chan struct{})
	r.intercept(func(ctx context.Context, call *stageworker.Call) (stageworker.Result, error) {
		if call.Agent == "screener" && must(call.Input()) == "Tile" {
			call.Stream("screening a tile")
			close(spoken)
			select {
			case <-finish:
			case <-ctx.Done():
			}
		} else if call.Run != "c1" || call.Agent == "reader" {
			call.Stream("unheard")
		}
		return stageworker.Result{}, nil
	})
	must(r.Client().Start(t.Context(), client.Start{Machine: "claim", ID: "c1", Input: "5 Tile"}))
	<-spoken
	reply, err := http.DefaultClient.Do(must(http.NewRequestWithContext(t.Context(), http.MethodGet, r.url+"/runs/c1/live", nil)))
	if err != nil {
		t.Fatal(err)
	}
	defer reply.Body.Close()
	heard, lines := "", bufio.NewScanner(reply.Body)
	for !strings.Contains(heard, "screening a tile") && lines.Scan() {
		heard += lines.Text() + "\n"
	}
	r.claim("c2", "5 Slate")
	close(finish)
	for lines.Scan() { // until the run has ended
		heard += lines.Text() + "\n"
	}
	if lines.Err() != nil || !strings.Contains(heard, "screening a tile") || strings.Contains(heard, "unheard") || !strings.HasSuffix(heard, "event: moved\ndata: null\n\n") {
		t.Errorf("the page has heard, with %v:\n%s", lines.Err(), heard)
	}
	r.get("/runs/none/live").expect(t, 404)
}
