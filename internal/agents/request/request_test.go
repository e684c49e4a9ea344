package request_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"reflect"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/micro"

	"github.com/stagebell/stagebell/internal/agents/request"
	"github.com/stagebell/stagebell/internal/natstest"
	"github.com/stagebell/stagebell/schemas"
	"github.com/stagebell/stagebell/stageworker"
)

func serve(t *testing.T, h http.HandlerFunc) string {
	t.Helper()
	server := httptest.NewServer(h)
	t.Cleanup(server.Close)
	return server.URL
}

func httpAgent(t *testing.T, entry schemas.Agent) stageworker.Handler {
	t.Helper()
	entry.ID = "pay"
	h, err := request.HTTP(entry)
	if err != nil {
		t.Fatal(err)
	}
	return h
}

func call(ctx context.Context, h stageworker.Handler, input string) (stageworker.Result, schemas.Error) {
	result, err := h(ctx, &stageworker.Call{Summon: schemas.Summon{Key: "k1", Input: schemas.Value{Inline: input}}})
	if e, ok := errors.AsType[*schemas.Error](err); ok {
		return result, *e
	} else if err != nil {
		return result, schemas.Error{Message: "of no kind: " + err.Error()}
	}
	return result, schemas.Error{}
}

func TestWhatIsSent(t *testing.T) {
	t.Setenv("SHOP", serve(t, func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		fmt.Fprintf(w, "%s %s|%s|%s|%s|%s", r.Method, r.RequestURI, r.Header.Get("Idempotency-Key"), r.Header.Get("X-Till"), r.Header.Get("Content-Type"), body)
	}))
	t.Setenv("TILL", "{n} 7\n")
	t.Setenv("BRACES", "{n}")
	for _, c := range []struct{ method, url, input, want string }{
		{"", "/a", "héllo", "POST /a|k1|{n} 7|text/plain; charset=utf-8|héllo"},
		{"PUT", "/o/{n}?b={b}", `{"n": 9007199254740993, "b": true}`, `PUT /o/9007199254740993?b=true|k1|{n} 7|application/json|{"n": 9007199254740993, "b": true}`},
		{"GET", "/o/{n}/x?q={n}&r=1", `{"n": "../a b/?#&r=2+%41@é\r\n"}`,
			"GET /o/..%2Fa%20b%2F%3F%23%26r%3D2%2B%2541%40%C3%A9%0D%0A/x?q=..%2Fa%20b%2F%3F%23%26r%3D2%2B%2541%40%C3%A9%0D%0A&r=1|k1|{n} 7||"},
		{"GET", "/größe a|b/{n}", `{"n": "x/y"}`, "GET /gr%C3%B6%C3%9Fe%20a%7Cb/x%2Fy|k1|{n} 7||"},
		{"GET", "/${BRACES}/$${n}/{n}", `{"n": "${TILL}"}`, "GET /%7Bn%7D/$%7Bn%7D/%24%7BTILL%7D|k1|{n} 7||"},
		{"GET", "/{n}", `{"n": "/elsewhere.invalid"}`, "GET /%2Felsewhere.invalid|k1|{n} 7||"},
		{"GET", "?q={n}", `{"n": "a"}`, "GET /?q=a|k1|{n} 7||"},
		{"DELETE", "/a", "", "DELETE /a|k1|{n} 7||"},
	} {
		h := httpAgent(t, schemas.Agent{Method: c.method, URL: "${SHOP}" + c.url, Headers: map[string]string{"x-till": "${TILL}"}})
		if got, err := call(t.Context(), h, c.input); got.Output != c.want {
			t.Errorf("%s:\ngot  %s %s\nwant %s", c.url, got.Output, err.Message, c.want)
		}
	}
}

func TestASuccessIsReadAsItsServiceWroteIt(t *testing.T) {
	for _, c := range []struct {
		charset, body, output string
		data                  any
	}{
		{"ISO-8859-1", "\"caf\xe9\"", `"café"`, "café"},
		{"ISO-8859-1", "café", "café", nil},
		{"utf-16", "\xff\xfe1\x00", "1", int64(1)},
		{"utf-8", "\ufeff1", "1", int64(1)},
		{"utf-8", "caf\xe9", "caf\xe9", nil}, // which the worker refuses
		{"", "[18446744073709551616, 1e999, 1e20, 7]", "[18446744073709551616, 1e999, 1e20, 7]", []any{"18446744073709551616", "1e999", 1e20, int64(7)}},
	} {
		h := httpAgent(t, schemas.Agent{URL: serve(t, func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Content-Type", "text/plain; charset="+c.charset)
			fmt.Fprint(w, c.body)
		})})
		if got, err := call(t.Context(), h, ""); got.Output != c.output || !reflect.DeepEqual(got.Data, c.data) || err.Message != "" {
			t.Errorf("%q in %s: got %+v, %s", c.body, c.charset, got, err.Message)
		}
	}
}

func TestAnInputThatDoesNotFitTheURLIsNotSent(t *testing.T) {
	h := httpAgent(t, schemas.Agent{URL: serve(t, func(http.ResponseWriter, *http.Request) { t.Error("it was sent") }) + "/o/{n}/x"})
	for input, want := range map[string]string{
		`{"n": ""}`: "another resource", `{"n": "."}`: "another resource", `{"n": ".."}`: "another resource", `{"n": null}`: "missing",
		`{}`: "missing", `{"n": [1]}`: "a list or a map", `7`: "JSON object", `{"n": "` + strings.Repeat("é", 20_000) + `"}`: "64 KiB",
	} {
		if _, err := call(t.Context(), h, input); !err.Final || err.Unknown || !strings.Contains(err.Message, want) {
			t.Errorf("%.20s: got %+v, want %q", input, err, want)
		}
	}
}

func TestBadEntriesAreRefusedWithoutTheirValues(t *testing.T) {
	t.Setenv("SITE", "http://hush.invalid")
	t.Setenv("LINES", "hush\r\nX-Admin: 1")
	t.Setenv("EMPTY", "")
	for url, want := range map[string]string{
		"${SITE}{n}": "change the host", "${SITE}:{n}/a": "change the host", "${SITE}.{n}/": "change the host", "${EMPTY}{n}": "change the host",
		"${EMPTY}/a": "no address", "${SITE}/%{n}": "%25", "${SITE}/#{n}": "after a #", "${SITE}/${LINES}": "line break", "${UNSET_SITE}/a": "UNSET_SITE",
	} {
		if _, err := request.HTTP(schemas.Agent{URL: url}); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hush") {
			t.Errorf("%s: got %v, want %q", url, err, want)
		}
	}
	for want, entry := range map[string]schemas.Agent{
		"line break": {Subject: "a", Headers: map[string]string{"X": "${LINES}"}}, "UNSET_KEY": {Subject: "a", Headers: map[string]string{"X": "${UNSET_KEY}"}},
		"mesh's own": {Subject: "${EMPTY:-shop}.api.purge"}, "server's own": {Subject: "${EMPTY}$JS.API.INFO"}, "not a subject": {Subject: "a.${EMPTY}"},
	} {
		if _, err := request.NATS(entry, "shop"); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hush") {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

// bothAgents returns an agent of each type whose service replies with the status and Retry-After in its input.
func bothAgents(t *testing.T) (context.Context, map[string]stageworker.Handler) {
	t.Helper()
	t.Setenv("TILL", "hush-1234")
	entry := schemas.Agent{ID: "pay", Subject: "pay.charge", Headers: map[string]string{"X-Till": "${TILL}", "Authorization": "Token typed-5678"}}
	said := func(status string, get func(string) string) []byte {
		if status == "200" {
			return []byte(`{"key": "` + get("Idempotency-Key") + `", "n": 9007199254740993}`)
		}
		return []byte("no " + get("X-Till") + " or " + strings.TrimPrefix(get("Authorization"), "Token "))
	}
	entry.URL = serve(t, func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		status, after, _ := strings.Cut(string(body), " ")
		code, _ := strconv.Atoi(status)
		w.Header().Set("Retry-After", after)
		w.WriteHeader(code)
		_, _ = w.Write(said(status, r.Header.Get))
	})
	nc := natstest.Connect(t, natstest.Server(t).ClientURL())
	_, err := micro.AddService(nc, micro.Config{Name: "pay", Version: "1.0.0", Endpoint: &micro.EndpointConfig{
		Subject: entry.Subject, Handler: micro.HandlerFunc(func(r micro.Request) {
			if status, after, _ := strings.Cut(string(r.Data()), " "); status == "200" {
				_ = r.Respond(said(status, r.Headers().Get))
			} else if status != "silence" {
				_ = r.Error(status, "Sorry", said(status, r.Headers().Get), micro.WithHeaders(micro.Headers{"Retry-After": {after}}))
			}
		}),
	}})
	byNATS, errEntry := request.NATS(entry, "shop")
	if err = errors.Join(err, errEntry); err != nil {
		t.Fatal(err)
	}
	return request.WithConn(t.Context(), nc), map[string]stageworker.Handler{"http": httpAgent(t, entry), "nats": byNATS}
}

func TestTheTableOfReplies(t *testing.T) {
	ctx, agents := bothAgents(t)
	for kind, h := range agents {
		if got, err := call(ctx, h, "200"); !reflect.DeepEqual(got.Data, map[string]any{"key": "k1", "n": int64(1<<53 + 1)}) || !strings.HasPrefix(got.Output, `{"key": `) {
			t.Errorf("%s: got %+v, %+v", kind, got, err)
		}
		for input, want := range map[string]schemas.Error{
			"500": {Unknown: true}, "503 2": {Unknown: true, RetryMS: 2000}, "409": {Unknown: true}, "408": {}, "429 120": {RetryMS: 120_000},
			"429 soon": {}, "429 -5": {}, "429 Sun, 06 Nov 1994 08:49:37 GMT": {}, "400": {Final: true}, "402 5": {Final: true}, "404": {Final: true},
		} {
			_, got := call(ctx, h, input)
			want.Code, want.Message = input[:3], got.Message
			if !reflect.DeepEqual(got, want) || !strings.HasPrefix(got.Message, "pay replied "+want.Code) || !strings.HasSuffix(got.Message, ": no *** or ***") {
				t.Errorf("%s %s: got %+v, want %+v", kind, input, got, want)
			}
		}
		if _, got := call(ctx, h, "429 "+time.Now().Add(time.Hour).UTC().Format(http.TimeFormat)); got.RetryMS < 3_000_000 || got.RetryMS > 3_600_000 {
			t.Errorf("%s: an hour ahead is %+v", kind, got)
		}
	}
}

func TestARetryAfterIsByTheServicesOwnClock(t *testing.T) {
	h := httpAgent(t, schemas.Agent{URL: serve(t, func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Date", "Sun, 06 Nov 1994 08:49:37 GMT")
		w.Header().Set("Retry-After", "Sun, 06 Nov 1994 08:50:37 GMT")
		w.WriteHeader(http.StatusTooManyRequests)
	})})
	if _, got := call(t.Context(), h, ""); got.RetryMS != 60_000 {
		t.Errorf("got %+v, want a wait of a minute", got)
	}
}

func TestNATSWithNoAnswer(t *testing.T) {
	ctx, agents := bothAgents(t)
	if _, got := call(ctx, agents["nats"], "out_of_stock"); got.Code != "out_of_stock" || !got.Final || got.Unknown {
		t.Errorf("a code that is a word: got %+v", got)
	}
	if _, got := call(ctx, agents["nats"], strings.Repeat("x", 9<<20)); !got.Final || got.Unknown || !strings.Contains(got.Message, "bytes that the NATS server takes") {
		t.Errorf("too large an input: got %+v", got)
	}
	brief, cancel := context.WithTimeout(ctx, 50*time.Millisecond)
	defer cancel()
	if _, got := call(brief, agents["nats"], "silence"); !got.Unknown || got.Final {
		t.Errorf("silence: got %+v", got)
	}
	nobody, _ := request.NATS(schemas.Agent{Subject: "pay.nobody"}, "shop")
	if _, got := call(ctx, nobody, ""); !got.Unknown || got.Final || !strings.Contains(got.Message, "no service listens") {
		t.Errorf("nobody: got %+v", got)
	}
	if _, got := call(request.WithConn(ctx, new(nats.Conn)), nobody, ""); got.Final || !strings.Contains(got.Message, "cannot be reached") {
		t.Errorf("no server: got %+v", got)
	}
}

func TestABrokenConnectionIsUnknownAndNotSentAgain(t *testing.T) {
	var requests atomic.Int32
	h := httpAgent(t, schemas.Agent{URL: serve(t, func(w http.ResponseWriter, r *http.Request) {
		requests.Add(1)
		switch body, _ := io.ReadAll(r.Body); string(body) {
		case "midway":
			w.Header().Set("Content-Length", "10")
			_, _ = io.WriteString(w, "half")
		case "at once":
			panic(http.ErrAbortHandler)
		}
	}) + "/?api_key=typed-5678"})
	for _, input := range []string{"at once", "midway"} {
		requests.Store(0)
		call(t.Context(), h, "so that there is a connection to use again")
		if _, got := call(t.Context(), h, input); !got.Unknown || got.Final || requests.Load() != 2 || strings.Contains(got.Message, "typed") {
			t.Errorf("%s: got %+v after %d requests", input, got, requests.Load())
		}
	}
}

func TestRedirects(t *testing.T) {
	other := serve(t, func(http.ResponseWriter, *http.Request) { t.Error("another origin was called") })
	h := httpAgent(t, schemas.Agent{Headers: map[string]string{"X-Till": "7"}, URL: serve(t, func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		switch status, _ := strconv.Atoi(r.URL.Query().Get("status")); r.URL.Path {
		case "/":
			http.Redirect(w, r, strings.Replace(r.URL.Query().Get("to"), "again", r.RequestURI, 1), status)
		case "/here":
			fmt.Fprint(w, r.Method, " ", r.Header.Get("X-Till"), " ", r.Header.Get("Idempotency-Key"), " ", len(body) > 0)
		default:
			http.NotFound(w, r)
		}
	}) + "/?status={status}&to={to}"})
	for _, c := range []struct {
		status   int
		to, want string
		unknown  bool
	}{
		{307, "/here", "POST 7 k1 true", false}, {303, "/here", "GET 7 k1 false", false}, {301, "/here", "into a GET", false}, {302, "/here", "into a GET", true},
		{308, other, "another origin", false}, {303, other, "another origin", true}, {303, "/gone", "404", true}, {307, "again", "10 already", false},
	} {
		got, err := call(t.Context(), h, schemas.JSON(map[string]any{"status": c.status, "to": c.to}))
		if got.Output != c.want && (!err.Final || !strings.Contains(err.Message, c.want)) || err.Unknown != c.unknown {
			t.Errorf("%+v: got %q, %+v", c, got.Output, err)
		}
	}
}

func TestARefusalKeepsItsLastLine(t *testing.T) {
	h := httpAgent(t, schemas.Agent{URL: serve(t, func(w http.ResponseWriter, _ *http.Request) {
		http.Error(w, "Traceback:\n"+strings.Repeat("  in handle\n", 1000)+"KeyError: card", http.StatusInternalServerError)
	})})
	if _, got := call(t.Context(), h, ""); !strings.Contains(got.Message, "Traceback") || !strings.HasSuffix(got.Message, "KeyError: card") || len(got.Message) > 5<<10 {
		t.Errorf("the message is %q", got.Message)
	}
}

func TestRepliesAreBounded(t *testing.T) {
	h := httpAgent(t, schemas.Agent{URL: serve(t, func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		if string(body) == "deep" {
			_, _ = io.WriteString(w, strings.Repeat("[", 500)+strings.Repeat("]", 500))
			return
		}
		status, _ := strconv.Atoi(string(body))
		w.WriteHeader(status)
		for piece, err := []byte(strings.Repeat("x", 1<<20)), error(nil); err == nil; {
			_, err = w.Write(piece)
		}
	})})
	for input, want := range map[string]string{"200": "64 MiB", "deep": "no value can hold"} {
		if _, got := call(t.Context(), h, input); got.Kind != schemas.KindInvalidOutput || !strings.Contains(got.Message, want) {
			t.Errorf("%s: got %+v", input, got)
		}
	}
	if _, got := call(t.Context(), h, "400"); !got.Final || len(got.Message) > 5<<10 {
		t.Errorf("an endless refusal gave %d bytes", len(got.Message))
	}
}
