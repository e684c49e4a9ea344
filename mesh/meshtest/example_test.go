package meshtest_test

import (
	"context"
	"strings"
	"testing"

	"github.com/stagebell/stagebell/mesh/meshtest"
	"github.com/stagebell/stagebell/stageworker"
)

func shout(_ context.Context, in string) (string, error) { return strings.ToUpper(in), nil }

func testAnnouncement(t *testing.T) {
	m := meshtest.New(t)
	m.Apply(`agents: [{ id: announce, type: sequential, sub_agents: [shout] }]`)
	m.Handle("shout", stageworker.Text(shout))
	if run := m.Run("announce", "places"); run.Output == nil || *run.Output != "PLACES" {
		t.Errorf("got %+v", run)
	}
}

func Example() {
	// Only a test has a *testing.T. In your package, name this function TestAnnouncement.
	_ = testAnnouncement
}
