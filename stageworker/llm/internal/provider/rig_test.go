package provider

import (
	"encoding/json"
	"errors"
	"strings"
	"testing"

	"github.com/stagebell/stagebell/schemas"
	fake "github.com/stagebell/stagebell/stageworker/llm/internal/fakeprovider"
	"github.com/stagebell/stagebell/stageworker/llm/model"
)

func eachFormat(t *testing.T, test func(t *testing.T, format fake.Format)) {
	for _, format := range fake.Formats {
		t.Run(string(format), func(t *testing.T) { test(t, format) })
	}
}

func mustNew(t testing.TB, entry schemas.Model) model.Model {
	t.Helper()
	m, err := New(entry)
	if err != nil {
		t.Fatal(err)
	}
	return m
}

func question() *model.Request {
	return &model.Request{
		System:   "Be brief.",
		Messages: []model.Message{{Role: model.User, Text: "Which tide is next?"}},
		Tools:    []model.Tool{{Name: "tides", Parameters: json.RawMessage(`{"type":"object","properties":{"port":{"type":"string"}}}`)}},
	}
}

// ask makes one request of a server that has these replies.
func ask(t *testing.T, format fake.Format, replies ...fake.Reply) (*model.Reply, error) {
	t.Helper()
	return mustNew(t, fake.New(t, replies...).Entry(format)).Complete(t.Context(), question(), nil)
}

func complete(t *testing.T, m model.Model, request *model.Request) *model.Reply {
	t.Helper()
	reply, err := m.Complete(t.Context(), request, nil)
	if err != nil {
		t.Fatal(err)
	}
	return reply
}

// extend appends a reply, by way of JSON as after a restart, and a result for each of its calls.
func extend(t *testing.T, request *model.Request, reply *model.Reply) {
	t.Helper()
	stored, err := json.Marshal(reply.Message)
	var message model.Message
	if err := errors.Join(err, json.Unmarshal(stored, &message)); err != nil {
		t.Fatal(err)
	}
	request.Messages = append(request.Messages, message)
	results := model.Message{Role: model.User}
	for _, call := range message.Calls {
		results.Results = append(results.Results, model.Result{ID: call.ID, Text: "high at noon"})
	}
	if len(message.Calls) > 0 {
		request.Messages = append(request.Messages, results)
	}
}

const (
	transient = "transient"
	final     = "final"
	plain     = "plain"
)

func wantError(t *testing.T, err error, class, words string) model.Error {
	t.Helper()
	failure, ok := errors.AsType[*model.Error](err)
	if !ok {
		t.Fatalf("got %v, want a %s error with %q", err, class, words)
	}
	if failure.Transient != (class == transient) || failure.Final != (class == final) || !strings.Contains(failure.Message, words) {
		t.Fatalf("got %+v, want a %s error with %q", *failure, class, words)
	}
	return *failure
}

// wantIn checks a request's body. A part that starts with ! must be absent.
func wantIn(t *testing.T, request *fake.Request, parts ...string) {
	t.Helper()
	for _, part := range parts {
		text, absent := strings.CutPrefix(part, "!")
		if strings.Contains(string(request.Body), text) == absent {
			t.Errorf("want %s in %s", part, request.Body)
		}
	}
}
