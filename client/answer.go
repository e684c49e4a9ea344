package client

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/stagebell/stagebell/schemas"
	"github.com/stagebell/stagebell/subjects"
)

// Answer gives a run's user and event fields, all or nothing. Context, Text and Files are as in [Start].
type Answer struct {
	Run string
	// Visit, unless it is 0, has the answer refused in any other visit.
	Visit   int
	Context map[string]any
	Text    map[string]string
	Files   map[string]io.Reader
}

// Answer returns once the answer is on disk, or is refused. It goes to exactly the run that it
// names: see [Client.Route].
func (c *Client) Answer(ctx context.Context, answer Answer) error {
	if err := checkRun(answer.Run); err != nil {
		return err
	}
	values := c.sender(ctx, answer.Run)
	given, err := values.given(answer.Context, answer.Text, answer.Files)
	if err != nil {
		return err
	}
	body := schemas.AnswerRequest{Run: answer.Run, Visit: answer.Visit, Given: given, Request: rand.Text()}
	_, err = c.send(ctx, request{endpoint: subjects.APIAnswer, work: values.work(), body: func(age time.Duration) ([]byte, error) {
		if age > 0 {
			body.AgeMS = int(age.Milliseconds()) + 1 // rounded up: a repeat never looks like a first try
		}
		return json.Marshal(body)
	}})
	return err
}

// Route readdresses an answer to the descendant of its run that waits for its fields. It changes
// nothing if the run itself waits for one of them, or none does, and refuses to choose among several.
func (c *Client) Route(ctx context.Context, answer Answer) (Answer, error) {
	run, err := c.show(ctx, answer.Run)
	if err != nil {
		return answer, err
	}
	fields := fieldNames(answer.Context, answer.Text, answer.Files)
	var runs []string
	routed := answer
	for _, w := range run.Waiting {
		if w.From == schemas.FromAgent || !slices.Contains(fields, w.Field) {
			continue
		}
		if w.Run == run.ID {
			return answer, nil
		}
		runs, routed.Run = append(runs, w.Run), w.Run
		if answer.Visit == 0 && w.From == schemas.FromUser {
			routed.Visit = w.Visit
		}
	}
	if run.Partial && len(runs) == 1 {
		return answer, &schemas.APIError{Code: schemas.CodeRefused, Message: fmt.Sprintf(
			"run %s has too many descendants to tell whether only %s waits for %s; answer by its id", run.ID, runs[0], strings.Join(fields, " or "))}
	}
	slices.Sort(runs)
	if runs = slices.Compact(runs); len(runs) > 1 {
		return answer, &schemas.APIError{Code: schemas.CodeRefused, Message: fmt.Sprintf(
			"%d runs under %s wait for %s; answer one of them by its id: %s",
			len(runs), run.ID, strings.Join(fields, " or "), schemas.Cut(strings.Join(runs, ", "), 1000))}
	}
	return routed, nil
}
