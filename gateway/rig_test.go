package gateway

import (
	"bytes"
	"context"
	"errors"
	"html"
	"io"
	"mime/multipart"
	"net/http"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stagebell/stagebell/client"
	"github.com/stagebell/stagebell/internal/codec"
	"github.com/stagebell/stagebell/internal/web"
	"github.com/stagebell/stagebell/mesh"
	"github.com/stagebell/stagebell/mesh/meshtest"
	"github.com/stagebell/stagebell/schemas"
	"github.com/stagebell/stagebell/stageworker"
)

// rig is a mesh with the machines of testdata/shop.yaml, and its page.
type rig struct {
	*meshtest.Mesh
	t     testing.TB
	url   string // with no final slash
	ports *web.Ports
	shut  atomic.Bool
	// before, if set, is called first by every agent.
	before atomic.Pointer[stageworker.Handler]
}

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func newRig(t testing.TB) *rig { return newRigOn(t, mesh.Config{}) }

func newRigOn(t testing.TB, config mesh.Config) *rig {
	config.Ports = new(web.Ports)
	r := &rig{Mesh: meshtest.Start(t, config), t: t, ports: config.Ports}
	r.Apply(string(must(os.ReadFile("testdata/shop.yaml"))))
	r.serve("reader", func(call *stageworker.Call) (stageworker.Result, error) { // the input is an amount and a summary
		amount, summary, _ := strings.Cut(must(call.RunInput()), " ")
		return stageworker.Result{Set: map[string]any{"amount": must(strconv.ParseFloat(amount, 64)), "summary": summary}}, nil
	})
	r.serve("screener", func(*stageworker.Call) (stageworker.Result, error) { return stageworker.Result{Output: "clear"}, nil })
	r.serve("ledger", func(call *stageworker.Call) (stageworker.Result, error) {
		if r.shut.Load() {
			return stageworker.Result{}, errors.New("the ledger is closed for the month end")
		}
		return stageworker.Result{Output: "Paid " + must(call.Input())}, nil
	})
	s := listen(t, Config{Ports: r.ports})
	s.Attach(r.Client(), false)
	r.url = strings.TrimSuffix(s.url(), "/")
	return r
}

func listen(t testing.TB, config Config) *Server {
	config.Address = "127.0.0.1:0"
	s := must(Listen(config))
	t.Cleanup(func() { _ = s.Close() })
	return s
}

func (r *rig) serve(agent string, work func(*stageworker.Call) (stageworker.Result, error)) {
	r.Handle(agent, func(ctx context.Context, call *stageworker.Call) (stageworker.Result, error) {
		if before := r.before.Load(); before != nil {
			if result, err := (*before)(ctx, call); err != nil {
				return result, err
			}
		}
		return work(call)
	})
}

func (r *rig) intercept(before stageworker.Handler) { r.before.Store(&before) }

// start returns once the run has ended, or waits for more than its agents.
func (r *rig) start(start client.Start) *schemas.Run {
	return r.parked(must(r.Client().Start(r.t.Context(), start)))
}

func (r *rig) claim(id, input string) {
	r.start(client.Start{Machine: "claim", ID: id, Input: input})
}

func (r *rig) parked(id string) *schemas.Run {
	return must(r.Client().Until(r.t.Context(), id, func(run *schemas.Run) bool {
		return run.Status == schemas.StatusWaiting || slices.ContainsFunc(run.Waiting, func(w schemas.Waiting) bool { return asks(run, w) })
	}))
}

type response struct {
	status int
	header http.Header
	body   string
}

// fetch follows no redirect. Headers are names and values in turn.
func fetch(t testing.TB, method, url, body string, headers ...string) response {
	t.Helper()
	request := must(http.NewRequestWithContext(t.Context(), method, url, strings.NewReader(body)))
	for i := 0; i < len(headers); i += 2 {
		request.Header.Set(headers[i], headers[i+1])
	}
	request.Host = request.Header.Get("Host")
	reply, err := http.DefaultTransport.RoundTrip(request)
	if err != nil {
		t.Fatal(err)
	}
	defer reply.Body.Close()
	return response{reply.StatusCode, reply.Header, string(must(io.ReadAll(reply.Body)))}
}

func (r *rig) get(path string) response {
	r.t.Helper()
	return fetch(r.t, http.MethodGet, r.url+path, "")
}

var hidden = regexp.MustCompile(`type="hidden" name="(\w+)" value="(.*?)"`)

// submit sends a page's only form. Values are names and values in turn; a name with an @ is that of a file.
func (r *rig) submit(page response, action string, values ...string) response {
	r.t.Helper()
	var body bytes.Buffer
	form := multipart.NewWriter(&body)
	for _, input := range hidden.FindAllStringSubmatch(page.body, -1) {
		values = append(values, input[1], input[2])
	}
	for i := 0; i < len(values); i += 2 {
		if name, isFile := strings.CutPrefix(values[i], "@"); isFile {
			must(io.WriteString(must(form.CreateFormFile(name, "upload")), values[i+1]))
		} else {
			must(io.WriteString(must(form.CreateFormField(name)), values[i+1]))
		}
	}
	_ = form.Close()
	return fetch(r.t, http.MethodPost, r.url+action, body.String(), "Content-Type", form.FormDataContentType())
}

var markup = regexp.MustCompile(`(<[^>]*>|\s)+`)

// expect looks for each text among the words of a page.
func (p response) expect(t testing.TB, status int, texts ...string) response {
	t.Helper()
	words := html.UnescapeString(markup.ReplaceAllString(p.body, " "))
	if p.status != status {
		t.Fatalf("the status is %d, want %d: %s", p.status, status, codec.Cut(words, 3000))
	}
	for _, text := range texts {
		if !strings.Contains(words, text) {
			t.Errorf("the page lacks %q: %s", text, codec.Cut(words, 3000))
		}
	}
	return p
}

// newDesk is a rig that also has the machines of testdata/desk.yaml.
func newDesk(t *testing.T) *rig {
	r := newRig(t)
	r.Apply(string(must(os.ReadFile("testdata/desk.yaml"))))
	return r
}

func (r *rig) refunds(ids ...string) {
	for _, id := range ids {
		r.start(client.Start{Machine: "refund", ID: id, Input: "order " + id})
	}
}

func (r *rig) give(id, field, text string) {
	r.t.Helper()
	if err := r.Client().Answer(r.t.Context(), client.Answer{Run: id, Text: map[string]string{field: text}}); err != nil {
		r.t.Fatal(err)
	}
}

func (r *rig) stands(id string, status schemas.Status, context string) {
	r.t.Helper()
	if run := must(r.Client().Show(r.t.Context(), id)); run.Status != status || schemas.JSON(run.Context) != context {
		r.t.Errorf("%s is %s with %s, want %s with %s", id, run.Status, schemas.JSON(run.Context), status, context)
	}
}

func (r *rig) events(id string, kind schemas.EventType) (events []schemas.Event) {
	for _, e := range must(collect(r.Client().History(r.t.Context(), id))) {
		if e.Type == kind {
			events = append(events, e)
		}
	}
	return events
}
