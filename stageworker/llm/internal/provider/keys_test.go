package provider

import (
	"encoding/base64"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/stagebell/stagebell/schemas"
	fake "github.com/stagebell/stagebell/stageworker/llm/internal/fakeprovider"
)

func fillEnvironment(t *testing.T) {
	for _, name := range []string{"OPENAI_API_KEY", "OPENAI_ADMIN_KEY", "OPENAI_ORG_ID", "OPENAI_PROJECT_ID", "ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN"} {
		t.Setenv(name, "ambient-"+name)
	}
	for _, prefix := range []string{"OPENAI", "ANTHROPIC"} {
		t.Setenv(prefix+"_CUSTOM_HEADERS", "X-Team: ambient-"+prefix)
		t.Setenv(prefix+"_BASE_URL", "")
	}
	t.Setenv("LOCAL_SECRET", " own/key+4471\n")
}

// nowhere keeps a request, and dials nothing.
type nowhere struct{ request *http.Request }

func (n *nowhere) RoundTrip(r *http.Request) (*http.Response, error) {
	n.request = r
	return nil, errors.New("no route")
}

func TestWhereARequestGoesAndWhatItCarries(t *testing.T) {
	for _, c := range []struct {
		entry       schemas.Model
		url, bearer string
		ambient     int // how many headers come from the usual variables
		xAPIKey     string
	}{
		{entry: schemas.Model{Provider: "openai"}, url: "https://api.openai.com/v1/responses", bearer: "Bearer ambient-OPENAI_API_KEY", ambient: 4},
		{entry: schemas.Model{Provider: "anthropic"}, url: "https://api.anthropic.com/v1/messages", bearer: "Bearer ambient-ANTHROPIC_API_KEY", ambient: 2},
		{entry: schemas.Model{Provider: "anthropic", APIKeyEnv: "LOCAL_SECRET"}, url: "https://api.anthropic.com/v1/messages", bearer: "Bearer own/key+4471", ambient: 1},
		{entry: schemas.Model{Provider: "openai", BaseURL: "https://eu.api.openai.com/v1"}, url: "https://eu.api.openai.com/v1/responses"},
		{entry: schemas.Model{Provider: "openai", BaseURL: "http://box.test/v1/?api-version=7"}, url: "http://box.test/v1/chat/completions?api-version=7"},
		{entry: schemas.Model{Provider: "anthropic", BaseURL: "http://box.test/v1"}, url: "http://box.test/v1/messages"},
		{entry: schemas.Model{Provider: "anthropic", BaseURL: "http://box.test"}, url: "http://box.test/v1/messages"},
		{entry: schemas.Model{Provider: "openai", BaseURL: "http://box.test", APIKeyEnv: "LOCAL_SECRET"}, url: "http://box.test/chat/completions", bearer: "Bearer own/key+4471"},
		{entry: schemas.Model{Provider: "anthropic", BaseURL: "http://box.test/a", APIKeyEnv: "LOCAL_SECRET"}, url: "http://box.test/a/v1/messages", bearer: "Bearer own/key+4471", xAPIKey: "own/key+4471"},
	} {
		fillEnvironment(t)
		var transport nowhere
		c.entry.Model = "m"
		m, err := open(c.entry, &transport, time.Minute)
		if err != nil {
			t.Fatal(err)
		}
		_, err = m.Complete(t.Context(), question(), nil)
		wantError(t, err, transient, "no route")
		got := transport.request
		if got.URL.String() != c.url || got.Header.Get("Authorization") != c.bearer || got.Header.Get("X-Api-Key") != c.xAPIKey ||
			strings.Count(fmt.Sprint(got.Header), "ambient") != c.ambient {
			t.Errorf("%+v went to %s with %v", c.entry, got.URL, got.Header)
		}
	}
}

func TestABadEntryIsNamedAndItsSecretsAreNot(t *testing.T) {
	fillEnvironment(t)
	t.Setenv("OPENAI_API_KEY", " ")
	t.Setenv("ANTHROPIC_BASE_URL", "https://me:hush%@box.test")
	t.Setenv("TWO_LINES", "hush\nhush")
	for want, entry := range map[string]schemas.Model{
		"OPENAI_API_KEY is not set":            {Provider: "openai"},
		"UNSET_KEY_2 is not set":               {Provider: "anthropic", BaseURL: "http://box.test", APIKeyEnv: "UNSET_KEY_2"},
		"not a key":                            {Provider: "openai", APIKeyEnv: "sk-hush-12"},
		"api_key_env must be":                  {Provider: "openai", APIKeyEnv: "gsk_hush0123456789abcdefghijKLMNOP"},
		"TWO_LINES has a line break":           {Provider: "openai", APIKeyEnv: "TWO_LINES"},
		`unknown provider "ollama"`:            {Provider: "ollama"},
		"base_url is not an address":           {Provider: "openai", BaseURL: "me:hush@localhost:11434"},
		"ANTHROPIC_BASE_URL is not an address": {Provider: "anthropic"},
	} {
		entry.Model = "m"
		if _, err := New(entry); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hush") {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestAnEchoedSecretIsMasked(t *testing.T) {
	basic := base64.StdEncoding.EncodeToString([]byte("someone:pa55word"))
	const echo = "own/key+4471 pa55word someone s1gnature "
	eachFormat(t, func(t *testing.T, format fake.Format) {
		fillEnvironment(t)
		for _, reply := range []fake.Reply{
			fake.Failure(401, "own/key+4471", echo+basic),
			fake.Failure(200, "api_error", echo),
			{Status: 500, Body: `{"detail":["own\/key\u002b4471","own%2Fkey%2B4471"]}`},
			{Status: 500, Body: strings.Repeat("x", 583) + echo}, // the message is cut inside the key
		} {
			server := fake.New(t, reply)
			entry := server.Entry(format)
			entry.APIKeyEnv = "LOCAL_SECRET"
			address := strings.Replace(server.URL, "//", "//someone:pa55word@", 1) + "?sig=s1gnature"
			t.Setenv("OPENAI_BASE_URL", address)
			if entry.BaseURL != "" {
				entry.BaseURL = address
			}
			_, err := mustNew(t, entry).Complete(t.Context(), question(), nil)
			if err == nil || !strings.Contains(err.Error(), "***") {
				t.Fatalf("got %v", err)
			}
			for _, part := range []string{"own", "4471", "pa55", "someone", "s1gn", basic} {
				if strings.Contains(err.Error(), part) {
					t.Errorf("%q is in %v", part, err)
				}
			}
		}
	})
}

func TestARedirectIsFollowedOnlyOnTheSameServer(t *testing.T) {
	eachFormat(t, func(t *testing.T, format fake.Format) {
		to := func(address string) fake.Reply {
			return fake.Reply{Status: 307, Header: http.Header{"Location": {address + "/moved/" + string(format)}}}
		}
		other := fake.New(t)
		_, err := ask(t, format, to(other.URL))
		wantError(t, err, final, "redirect to "+other.URL)
		if n := len(other.Requests()); n != 0 {
			t.Errorf("the other server got %d requests", n)
		}
		if reply, err := ask(t, format, to(""), fake.Reply{Text: "here"}); err != nil || reply.Message.Text != "here" {
			t.Errorf("got %+v, %v", reply, err)
		}
	})
}
