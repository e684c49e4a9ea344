package gateway

import (
	"net/http"
	"strings"

	"github.com/stagebell/stagebell/client"
	"github.com/stagebell/stagebell/internal/codec"
	"github.com/stagebell/stagebell/internal/topology"
	"github.com/stagebell/stagebell/schemas"
)

const (
	refusalsPerPage = 25
	previewBytes    = 2000
)

func (s *site) refusals(r *http.Request) (*page, error) {
	refusals, err := client.Ask[schemas.Page[schemas.Refusal]](r.Context(), s.c, topology.APIRefused, schemas.PageRequest{Limit: refusalsPerPage, Cursor: r.FormValue("after")})
	if err != nil {
		return nil, err
	}
	type message struct {
		schemas.Refusal
		Text string
	}
	var messages []message
	for _, refusal := range refusals.Items {
		messages = append(messages, message{refusal, strings.ToValidUTF8(codec.Cut(string(refusal.Body), previewBytes), "\uFFFD")})
	}
	return &page{template: "refused", Title: "Refused messages", Tab: "refused", Live: true, Body: struct {
		Messages []message
		Pager    pager
	}{messages, search{path: r.URL.Path}.pager(r.FormValue("after"), refusals.Next)}}, nil
}
