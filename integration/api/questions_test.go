//go:build unix

package api

import (
	"strings"
	"testing"

	"github.com/stagebell/stagebell/schemas"
)

const proofs = "integration/api/testdata/proof.yaml"

// described gives each field with its schema and its value.
func described(fields []schemas.Waiting) string {
	var all []string
	for _, w := range fields {
		all = append(all, w.Field+string(w.Schema)+string(w.Value))
	}
	return strings.Join(all, " ")
}

const (
	addressSchema = `{"required":["town"]}`
	totalSchema   = `{"minimum":1}`
)

func TestARunSaysWhatShapeItAsksForAndWhatMayBeCorrected(t *testing.T) {
	t.Parallel()
	s := guarded(t, proofs, "--offer", "proof,proofs")
	me, clerk := s.as("submitter"), s.as("approver")
	want := func(who string, r run, waiting, correctable string) {
		t.Helper()
		if described(r.Waiting) != waiting || described(r.Correctable) != correctable {
			t.Errorf("for %s it waits for %s, and takes %s", who, described(r.Waiting), described(r.Correctable))
		}
	}
	// It is not offered what is a user's, what is private, what is required, or a list.
	const asked, all = "address" + addressSchema + " stamp" + totalSchema, `shop"Firebrick" total` + totalSchema + `12 paid` + `true code"CODE-SECRET"`
	mine := me.do("POST /v1/runs?wait=1m", `{"machine": "proof", "id": "p"}`).is(201, "waiting in check")
	want("its submitter", mine, "address"+addressSchema+" stamp", `shop"Firebrick"`)
	want("a clerk", clerk.do("GET /v1/runs/p", "").run(200), asked, all)
	want("show", decoded[run](reply{t: t, body: s.Stagebell("show", "p", "--json", "--nkey", s.keys+"/observer.nk").Output(t)}), asked, all)
	if listed := decoded[schemas.Page[schemas.Summary]](clerk.do("GET /v1/runs", "")); described(listed.Items[0].Waiting) != asked {
		t.Errorf("in a list it waits for %s", described(listed.Items[0].Waiting))
	}
	corrected := clerk.do("POST /v1/runs/p/answer", `{"context": {"total": 13, "code": "x"}}`).is(200, "waiting in check")
	want("a clerk who has corrected two", corrected, asked, `shop"Firebrick" paidtrue`)

	parent := me.do("POST /v1/runs?wait=1m", `{"machine": "proofs", "id": "parent"}`).run(201)
	want("the submitter of a parent", parent, "address"+addressSchema+" stamp", "")
	parent = clerk.do("GET /v1/runs/parent", "").run(200)
	want("a clerk, in a parent", parent, asked, all)
	child := clerk.do("POST /v1/runs/"+parent.Correctable[0].Run+"/answer", `{"context": {"shop": "Kiln"}}`).run(200)
	if child.Context["shop"] != "Kiln" {
		t.Errorf("the child has %v", child.Context)
	}
}

func TestAWaitUntilTheEndOutlastsQuestions(t *testing.T) {
	t.Parallel()
	s := open(t)
	s.do("POST /v1/runs?wait=1m", `{"machine": "claim", "id": "c"}`).is(201, "waiting in explain")
	s.do("GET /v1/runs/c?wait=1m&until=done", "").refused(400, schemas.CodeInvalid, "asked or ended")
	s.do("GET /v1/runs/c?wait=10ms&until=ended", "").is(200, "waiting in explain")
	ended := make(chan reply)
	go func() { ended <- s.do("GET /v1/runs/c?wait=1m&until=ended", "") }()
	s.do("POST /v1/runs/c/answer?wait=1m", `{"context": {"reason": "dented"}}`).is(200, "waiting in decide")
	s.do("POST /v1/runs/c/answer", `{"context": {"verdict": "pay"}}`).want(200)
	(<-ended).is(200, "completed in done: dented: pay")
}
