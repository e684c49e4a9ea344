//go:build unix

package api

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"path/filepath"
	"strings"
	"testing"

	"github.com/nats-io/nats.go"

	"github.com/stagebell/stagebell/client"
	"github.com/stagebell/stagebell/integration/internal/rig"
	"github.com/stagebell/stagebell/internal/web"
	"github.com/stagebell/stagebell/schemas"
)

func TestMain(m *testing.M) { rig.Main(m) }

const (
	desk      = "integration/api/testdata/desk.yaml"
	pageToken = "the-token-of-the-page"
)

// caller makes requests of one port, with one token or none.
type caller struct {
	t           *testing.T
	base, token string
}

// site is a mesh that serves desk.yaml, and a caller of its main port.
type site struct {
	*rig.Mesh
	caller
	ctx          context.Context
	keys, public string
}

func newSite(t *testing.T) *site {
	ctx, cancel := context.WithTimeout(t.Context(), 2*rig.Patience)
	t.Cleanup(cancel)
	return &site{caller: caller{t: t, base: "http://" + rig.Address(t)}, ctx: ctx}
}

func (c caller) address() string { return strings.TrimPrefix(c.base, "http://") }

// open has no credentials.
func open(t *testing.T) *site {
	t.Helper()
	s := newSite(t)
	s.Mesh = rig.Embedded(t, t.TempDir(), desk, "--http", s.address())
	return s
}

// onLeaderAndStandby runs a test against each kind of coordinator.
func onLeaderAndStandby(t *testing.T, test func(*testing.T, *site)) {
	t.Parallel()
	for _, kind := range []string{"leader", "standby"} {
		t.Run(kind, func(t *testing.T) {
			t.Parallel()
			s := open(t)
			if kind == "standby" {
				s.base = "http://" + rig.Address(t)
				s.Coordinator("--http", s.address())
			}
			test(t, s)
		})
	}
}

// guarded has a key and a token for each role, a second submitter, and a public port.
func guarded(t *testing.T, more ...string) *site {
	t.Helper()
	s := newSite(t)
	s.keys, s.public = filepath.Join(t.TempDir(), "keys"), "http://"+rig.Address(t)
	rig.Stagebell(t, "access", s.keys, "--worker", "parrot", "--submitter", "other").Output(t)
	address := rig.Address(t)
	serve := rig.Stagebell(t, append([]string{
		"serve", desk, "--listen", address, "--data", t.TempDir(), "--access", s.keys, "--http", s.address(),
		"--public", strings.TrimPrefix(s.public, "http://"), "--offer", "claim,broker,talk",
	}, more...)...)
	serve.Env = []string{"STAGEBELL_HTTP_TOKEN=" + pageToken, "HOOK_SECRET=" + hookSecret}
	s.Mesh, s.token = rig.At(t, "nats://"+address, serve.Start(t, "serve").Expect(rig.Ready)), pageToken
	return s
}

func (s *site) as(user string) caller {
	return caller{s.t, s.base, strings.TrimSpace(rig.Read(s.t, filepath.Join(s.keys, user+".token")))}
}

func (s *site) conn(user string) *nats.Conn {
	s.t.Helper()
	nc := must(client.Connect(s.URL, client.Key(filepath.Join(s.keys, user+".nk")), nats.ErrorHandler(func(*nats.Conn, *nats.Subscription, error) {})))(s.t)
	s.t.Cleanup(nc.Close)
	return nc
}

func must[T any](v T, err error) func(*testing.T) T {
	return func(t *testing.T) T {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
		return v
	}
}

type reply struct {
	t      *testing.T
	asked  string
	status int
	header http.Header
	body   string
}

var browser = &http.Client{Timeout: rig.Patience, CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }}

// send takes a method and a path in one text, and headers as names and values in turn.
func (c caller) send(line string, body io.Reader, headers ...string) (reply, error) {
	method, path, _ := strings.Cut(line, " ")
	request, err := http.NewRequestWithContext(c.t.Context(), method, c.base+path, body)
	if err != nil {
		return reply{}, err
	}
	if c.token != "" {
		request.Header.Set("Authorization", "Bearer "+c.token)
	}
	for i := 0; i < len(headers); i += 2 {
		request.Header.Add(headers[i], headers[i+1])
	}
	request.Host = request.Header.Get("Host")
	response, err := browser.Do(request)
	if err != nil {
		return reply{}, err
	}
	defer response.Body.Close()
	r := reply{t: c.t, asked: line, status: response.StatusCode, header: response.Header}
	if response.Header.Get("Content-Type") == "text/event-stream" && strings.HasSuffix(path, "/live") { // which never ends
		return r, nil
	}
	data, err := io.ReadAll(response.Body)
	r.body = string(data)
	return r, err
}

func (c caller) do(line, body string, headers ...string) reply {
	c.t.Helper()
	return must(c.send(line, strings.NewReader(body), headers...))(c.t)
}

func (r reply) want(status int) reply {
	r.t.Helper()
	if r.status != status {
		r.t.Fatalf("%s: got %d, want %d: %.500s", r.asked, r.status, status, r.body)
	}
	return r
}

func decoded[T any](r reply) (v T) {
	r.t.Helper()
	if err := json.Unmarshal([]byte(r.body), &v); err != nil {
		r.t.Fatalf("%s: %v in %.500s", r.asked, err, r.body)
	}
	return v
}

type run struct {
	schemas.Run
	Input, Watch string
}

func (r reply) run(status int) run {
	r.t.Helper()
	return decoded[run](r.want(status))
}

// is checks a run's status and state, and its output if it has one.
func (r reply) is(status int, want string) run {
	r.t.Helper()
	run := r.run(status)
	got := fmt.Sprint(run.Status, " in ", run.State)
	if run.Output != nil {
		got += ": " + strings.TrimSpace(*run.Output)
	}
	if got != want {
		r.t.Fatalf("%s: the run is %.200q, want %.200q", r.asked, got, want)
	}
	return run
}

// refused checks that a reply is a short problem that names its cause.
func (r reply) refused(status int, code schemas.Code, cause string) {
	r.t.Helper()
	var p web.Problem
	err := json.Unmarshal([]byte(r.body), &p)
	if err != nil || r.header.Get("Content-Type") != web.ProblemType || r.status != status || p.Status != status || p.Code != code ||
		!strings.Contains(p.Detail, cause) || len(p.Detail) > 400 {
		r.t.Errorf("%.100s: got %d %.600s, want %d %s with %q", r.asked, r.status, r.body, status, code, cause)
	}
}
