package peertools_test

import (
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/stagebell/stagebell/internal/testkit/peertools"
)

func TestModelsAnswersFromItsFixturesAndKeepsAJournal(t *testing.T) {
	address := peertools.Models(t, `{"fixtures": [{"match": {"userMessage": "knock"}, "response": {"content": "who is there"}}]}`)
	body := func(response *http.Response, err error) string {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
		defer response.Body.Close()
		data, _ := io.ReadAll(response.Body)
		return string(data)
	}
	request := strings.NewReader(`{"model": "m", "messages": [{"role": "user", "content": "knock"}]}`)
	if got := body(http.Post(address+"/v1/chat/completions", "application/json", request)); !strings.Contains(got, "who is there") { //nolint:bodyclose // body does
		t.Errorf("the reply is %s", got)
	}
	if got := body(http.Get(address + "/__aimock/journal")); !strings.Contains(got, "knock") { //nolint:bodyclose // body does
		t.Errorf("the journal is %s", got)
	}
}
