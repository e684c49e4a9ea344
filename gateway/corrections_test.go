package gateway

import (
	"strings"
	"testing"

	"github.com/stagebell/stagebell/client"
)

func TestAPersonCorrectsSomeFieldsAndABlankKeepsTheRest(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.start(client.Start{Machine: "proof", ID: "p1"})
	r.get("/runs/p1").expect(t, 200, "total a number, blank keeps its value")
	inbox := r.get("/inbox").expect(t, 200, "shop blank keeps its value", "remark optional")
	r.submit(inbox, "/runs/p1/answer", "field.right", "yes", "field.total", "lots").expect(t, 409, "takes a number", "blank keeps its value")
	r.submit(inbox, "/runs/p1/answer", "field.right", "yes", "field.total", "118.8", "field.shop", " ").expect(t, 303)
	r.get("/runs/p1").expect(t, 200, "completed", "shop by machine Firebrick", "total by user 118.8")
}

func TestWhatAPersonHasCorrectedIsNotOfferedAgain(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.start(client.Start{Machine: "proof", ID: "p1"})
	r.give("p1", "total", "1")
	if body := r.get("/inbox").body; strings.Contains(body, "field.total") || !strings.Contains(body, "field.shop") {
		t.Errorf("the inbox is\n%s", body)
	}
}

func TestAListIsNotOfferedSinceAnAnswerWouldAddToIt(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.start(client.Start{Machine: "proof", ID: "p1"})
	if body := r.get("/inbox").expect(t, 200, "kettle").body; strings.Contains(body, "field.lines") {
		t.Errorf("the inbox is\n%s", body)
	}
}
