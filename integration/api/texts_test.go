//go:build unix

package api

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/nats-io/nats.go"

	"github.com/stagebell/stagebell/internal/protocol"
	"github.com/stagebell/stagebell/internal/topology"
	"github.com/stagebell/stagebell/schemas"
	"github.com/stagebell/stagebell/subjects"
)

func TestAListingHasAThreadsTexts(t *testing.T) {
	t.Parallel()
	s := guarded(t, proofs)
	stored, long := strings.Repeat("\x01", 30<<10), strings.Repeat("x", 33<<10)
	for i, input := range []string{"hello", "", stored, stored, stored, stored, long} {
		s.do("POST /v1/runs?wait=1m", schemas.JSON(map[string]any{"machine": "mirror", "id": fmt.Sprint("m", i), "input": input, "thread": "ann"})).want(201)
	}
	s.do("POST /v1/runs?wait=1m", `{"machine": "claim", "id": "open", "input": "a kettle", "thread": "ann"}`).want(201)
	s.do("POST /v1/runs?wait=1m", `{"machine": "mirror", "input": "other", "thread": "bob"}`).want(201)

	short := strings.NewReplacer(stored, "STORED")
	var got []string
	pages := 0
	for cursor := ""; pages == 0 || cursor != ""; pages++ {
		page := decoded[schemas.Page[schemas.Summary]](s.as("observer").do("GET /v1/runs?thread=ann&roots&texts&cursor="+cursor, "").want(200))
		for _, r := range page.Items {
			line := r.ID
			for _, text := range []*string{&r.Input, r.Output} {
				if text != nil {
					line += " <" + short.Replace(*text) + ">"
				}
			}
			got = append(got, strings.Join(append([]string{line}, r.Omitted...), " "))
		}
		cursor = page.Next
	}
	want := []string{
		"open <a kettle>", "m6 <> input output", "m5 <STORED> <STORED!>", "m4 <STORED> <STORED!>", "m3 <STORED> <STORED!>", "m2 <STORED> <STORED!>",
		"m1 <> <!>", "m0 <hello> <hello!>",
	}
	if !slices.Equal(got, want) || pages != 2 { // since JSON takes six bytes for each of theirs
		t.Errorf("%d pages have %.100q", pages, got)
	}
	if plain := s.do("GET /v1/runs?thread=ann", "").want(200).body; strings.Contains(plain, "hello") {
		t.Errorf("a listing that was not asked for texts is %.500s", plain)
	}
	s.as("submitter").do("GET /v1/runs?thread=ann&texts", "").want(403)
	asModel := &nats.Msg{Subject: topology.API(subjects.Default, topology.APIList), Header: nats.Header{protocol.ModelHeader: {"true"}}, Data: []byte(`{"texts": true}`)}
	if code, _ := s.request(s.conn("operator"), asModel); code != schemas.CodeRefused {
		t.Errorf("a model with an operator's key gets %q", code)
	}
	s.do("DELETE /v1/runs/m0", "").want(204)
	if after := s.do("GET /v1/runs?search=m0&texts", "").want(200).body; strings.Contains(after, "hello") {
		t.Errorf("after a purge: %.500s", after)
	}
}
