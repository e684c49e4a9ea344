// Package fakeprovider is a scripted model server for tests. It speaks Chat Completions, Responses and
// Messages, records what it is sent, and answers 400 to a transcript that a real provider would refuse.
package fakeprovider

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stagebell/stagebell/schemas"
	"github.com/stagebell/stagebell/stageworker/llm/model"
)

// Format is a wire format, named by the end of its path.
type Format string

// The formats.
const (
	Chat      Format = "completions"
	Responses Format = "responses"
	Messages  Format = "messages"
)

// Formats lists them all.
var Formats = []Format{Chat, Responses, Messages}

// Key is the key that [Server.Entry] puts in the environment.
const Key = "sk-fake-7c1d90e4b2"

// Stop is how a reply ends.
type Stop int

// The ways to end.
const (
	Done    Stop = iota
	Length       // at the token limit
	Refusal      // by the provider's filter
	Pause        // Messages only
	Unknown      // with a reason that no client knows
	Broken       // the stream ends with no reason and no final usage
)

// Reply is one scripted answer. Text is streamed a word at a time.
type Reply struct {
	Text  string
	Calls []model.Call // one with no ID is given one
	// Thinking is signed, and a later transcript is refused unless the signature comes back. In Chat the
	// signature rides on the first call, as Gemini's does.
	Thinking string
	Stop     Stop
	Usage    model.Usage // the default is 10 in and 5 out; only Messages sends what is cached
	// Hold, if set, stalls the stream after its text until it is closed or the client leaves.
	Hold <-chan struct{}

	// Status or Body, if set, is sent as it is, in place of all the above.
	Status int
	Body   string
	Header http.Header
}

// Request is what a client sent, read back into the agent's terms. Only Messages marks a failed result.
type Request struct {
	model.Request
	Format  Format
	Model   string
	Header  http.Header
	Body    []byte
	Time    time.Time
	Refused string // why it was answered 400, without a look at the script
}

// Last is the newest message.
func (r *Request) Last() model.Message { return r.Messages[len(r.Messages)-1] }

// Server listens on loopback until its test ends.
type Server struct {
	URL string

	t      testing.TB
	answer func(*Request) Reply

	mu       sync.Mutex
	requests []*Request
	signed   map[string]bool // the signatures handed out
}

// New gives the replies in order. A request past the last fails the test.
func New(t testing.TB, replies ...Reply) *Server {
	var mu sync.Mutex
	return Func(t, func(r *Request) (reply Reply) {
		mu.Lock()
		defer mu.Unlock()
		if len(replies) == 0 {
			t.Errorf("the script has no reply for %s", r.Body)
			return Reply{Status: http.StatusGone}
		}
		reply, replies = replies[0], replies[1:]
		return reply
	})
}

// Func answers each valid request by a function, which may be called concurrently.
func Func(t testing.TB, answer func(*Request) Reply) *Server {
	s := &Server{t: t, answer: answer, signed: map[string]bool{}}
	server := httptest.NewServer(http.HandlerFunc(s.serve))
	t.Cleanup(func() {
		server.CloseClientConnections()
		server.Close()
	})
	s.URL = server.URL
	return s
}

// Entry is a model that reaches the server in a format. For Responses it sets OPENAI_BASE_URL and
// OPENAI_API_KEY, which a parallel test cannot do; the others need no environment and send no key.
func (s *Server) Entry(format Format) schemas.Model {
	switch format {
	case Responses:
		s.t.Setenv("OPENAI_BASE_URL", s.URL+"/v1")
		s.t.Setenv("OPENAI_API_KEY", Key)
		return schemas.Model{Provider: "openai", Model: "fake"}
	case Messages:
		return schemas.Model{Provider: "anthropic", Model: "fake", BaseURL: s.URL}
	}
	return schemas.Model{Provider: "openai", Model: "fake", BaseURL: s.URL + "/v1"}
}

// Requests returns all so far, refused ones included.
func (s *Server) Requests() []*Request {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.requests)
}

func (s *Server) serve(w http.ResponseWriter, r *http.Request) {
	body, err := io.ReadAll(r.Body)
	if err != nil {
		return
	}
	request := &Request{
		Format: Format(r.URL.Path[strings.LastIndex(r.URL.Path, "/")+1:]),
		Header: r.Header, Body: body, Time: time.Now(),
	}
	signatures, err := request.read()

	s.mu.Lock()
	var signature string
	if err == nil && request.Refused == "" {
		signature, err = s.check(request, signatures)
	}
	if err != nil {
		request.Refused = err.Error()
	}
	s.requests = append(s.requests, request)
	number := len(s.requests)
	s.mu.Unlock()

	reply := Failure(http.StatusBadRequest, "invalid_request_error", request.Refused)
	if request.Refused == "" {
		reply = s.answer(request)
	}
	maps.Copy(w.Header(), reply.Header)
	if reply.Status != 0 || reply.Body != "" {
		w.WriteHeader(cmp.Or(reply.Status, http.StatusOK))
		_, _ = io.WriteString(w, reply.Body)
		return
	}

	reply.Usage = cmp.Or(reply.Usage, model.Usage{Input: 10, Output: 5})
	reply.Calls = slices.Clone(reply.Calls)
	for i := range reply.Calls {
		reply.Calls[i].ID = cmp.Or(reply.Calls[i].ID, fmt.Sprintf("call_%d_%d", number, i))
	}
	s.mu.Lock()
	s.signed[signature] = reply.Thinking != "" && (request.Format != Chat || len(reply.Calls) > 0)
	s.mu.Unlock()
	w.Header().Set("Content-Type", "text/event-stream")
	(&stream{Reply: reply, w: w, left: r.Context().Done(), signature: signature}).write(request.Format)
}

// Failure is an error in the shape that all three formats share.
func Failure(status int, kind, message string) Reply {
	body, _ := json.Marshal(object{"type": "error", "error": object{"type": kind, "message": message}})
	return Reply{Status: status, Body: string(body)}
}

// Events is a stream of exactly these data lines.
func Events(data ...string) Reply {
	return Reply{
		Header: http.Header{"Content-Type": {"text/event-stream"}},
		Body:   "data: " + strings.Join(data, "\n\ndata: ") + "\n\n",
	}
}
