//go:build unix

package following

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/chromedp/chromedp"

	"github.com/stagebell/stagebell/integration/internal/rig"
	"github.com/stagebell/stagebell/internal/natstest"
	"github.com/stagebell/stagebell/internal/testkit/peertools"
	"github.com/stagebell/stagebell/schemas"
)

func TestMain(m *testing.M) { rig.Main(m) }

const definitions = `
agents:
  - { id: clerk, type: react, model: { provider: openai, api: chat, model: any, base_url: %q } }
  - { id: office, type: sequential, sub_agents: [clerk] }
---
fsm:
  name: refund
  initialState: greet
  states:
    greet: { call: clerk, transitions: [{ toState: decide }] }
    decide: { call: office, transitions: [{ toState: done }] }
    done: { terminal: true }
`

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// scene has a model that says what the test tells it to, a site with a page, and two readers.
type scene struct {
	t       *testing.T
	file    string
	site    string
	words   chan string // "" ends a reply
	node    *rig.Process
	browser context.Context
}

func newScene(t *testing.T) *scene {
	t.Parallel()
	s := &scene{t: t, words: make(chan string), browser: peertools.Chromium(t)}
	model := httptest.NewServer(http.HandlerFunc(s.reply))
	t.Cleanup(model.Close)
	site := httptest.NewServer(http.FileServer(http.Dir("testdata")))
	t.Cleanup(site.Close)
	s.file, s.site = rig.Write(t, t.TempDir(), "refund.yaml", fmt.Sprintf(definitions, model.URL)), site.URL
	return s
}

func (s *scene) reply(w http.ResponseWriter, r *http.Request) {
	_, _ = io.Copy(io.Discard, r.Body) // so that the server notices when its client dies
	w.Header().Set("Content-Type", "text/event-stream")
	for {
		select {
		case <-r.Context().Done():
			return
		case word := <-s.words:
			if word == "" {
				fmt.Fprint(w, `data: {"choices":[{"index":0,"delta":{},"finish_reason":"stop"}]}`+"\n\ndata: [DONE]\n\n")
				return
			}
			fmt.Fprintf(w, `data: {"choices":[{"index":0,"delta":{"content":%s}}]}`+"\n\n", schemas.JSON(word))
			_ = http.NewResponseController(w).Flush()
		}
	}
}

func (s *scene) say(words ...string) {
	s.t.Helper()
	for _, word := range words {
		rig.Await(s.t, "a request of the model", func() bool {
			select {
			case s.words <- word:
				return true
			default:
				return false
			}
		})
	}
}

// begin starts the run "r", and has the readers follow it at two addresses.
func (s *scene) begin(api, public string) {
	t := s.t
	reply, err := http.Post("http://"+api+"/v1/runs", "application/json", strings.NewReader(`{"machine": "refund", "id": "r", "input": "A refund, please."}`))
	check(t, err)
	defer reply.Body.Close()
	var run struct{ Watch string }
	check(t, json.NewDecoder(reply.Body).Decode(&run))

	dir := t.TempDir()
	check(t, os.Symlink(filepath.Join(peertools.Dir(t, "eventsource"), "node_modules"), filepath.Join(dir, "node_modules")))
	check(t, os.CopyFS(dir, os.DirFS("testdata")))
	s.node = rig.Command{Path: natstest.Program(t, "node"), Args: []string{filepath.Join(dir, "node.mjs"), "http://" + api + "/v1/runs/r/events"}}.Start(t, "node")

	check(t, chromedp.Do(s.browser, chromedp.Navigate(s.site)))
	_, err = chromedp.Run(s.browser, chromedp.Evaluate[bool](fmt.Sprintf(
		`Boolean(import("./follow.mjs").then(({ follow }) => follow(new EventSource(%q), state => (window.state = state))))`, "http://"+public+run.Watch)))
	check(t, err)
}

// state is as in testdata/follow.mjs.
type state struct {
	Texts  map[string]string
	Stored []string
	Opened int
	Output string
	Closed bool
}

func (st state) has(texts ...string) bool {
	got := slices.DeleteFunc(slices.Sorted(maps.Values(st.Texts)), func(text string) bool { return text == "" })
	return slices.Equal(got, slices.Sorted(slices.Values(texts)))
}

// await returns the readers' states once something holds for each.
func (s *scene) await(what string, holds func(state) bool) (node, browser state) {
	s.t.Helper()
	defer func() { s.t.Logf("for %s, eventsource has %+v, and Chromium %+v", what, node, browser) }()
	rig.Await(s.t, what, func() bool {
		lines := strings.Split("{}\n"+s.node.Log(), "\n")
		inPage, err := chromedp.Run(s.browser, chromedp.Evaluate[string](`JSON.stringify(window.state ?? {})`))
		check(s.t, err)
		node, browser = state{}, state{}
		check(s.t, json.Unmarshal([]byte(lines[len(lines)-2]), &node))
		check(s.t, json.Unmarshal([]byte(inPage), &browser))
		return holds(node) && holds(browser)
	})
	return node, browser
}

func (s *scene) see(texts ...string) {
	s.t.Helper()
	s.await(fmt.Sprintf("%q", texts), func(st state) bool { return st.has(texts...) })
}

const greeting = "Hello.\n\ndata: One moment."

// end holds that the readers have stopped by themselves, with the run's texts, and on the API with each stored event once.
func (s *scene) end(m *rig.Mesh, answer string) {
	s.t.Helper()
	node, browser := s.await("the end", func(st state) bool { return st.Closed })
	for _, st := range []state{node, browser} {
		if !st.has(greeting, answer) || st.Output != answer || st.Opened < 2 {
			s.t.Errorf("a reader ends with %+v", st)
		}
	}
	ctx, c := m.Client()
	var want []string
	for e, err := range c.Follow(ctx, "r") {
		check(s.t, err)
		want = append(want, fmt.Sprint(e.Run, " ", e.Seq))
	}
	if !slices.Equal(slices.Sorted(slices.Values(node.Stored)), slices.Sorted(slices.Values(want))) {
		s.t.Errorf("eventsource has had the events %q, want %q", node.Stored, want)
	}
}

func TestReadersEndWithTheRunsTextAfterAKill(t *testing.T) {
	s, api, public := newScene(t), rig.Address(t), rig.Address(t)
	m := rig.Embedded(t, t.TempDir(), s.file, "--http", api, "--public", public, "--http-origin", s.site)
	s.begin(api, public)
	s.say(greeting, "", "Your refund is ", "50 euros")
	s.see(greeting, "Your refund is 50 euros")
	m.Servers[0].Restart().Expect(rig.Ready)
	s.say("You will get ")
	s.see(greeting, "You will get ")
	s.say("120 euros", "")
	s.end(m, "You will get 120 euros")
}

func TestReadersEndWithTheRunsTextAfterAChangeOfLeader(t *testing.T) {
	s, m := newScene(t), rig.Single(t)
	api, public := newBalancer(t), newBalancer(t)
	coordinator := func() *rig.Process {
		return m.Coordinator(s.file, "--http", api.next(), "--public", public.next(), "--http-origin", s.site)
	}
	first := coordinator().Expect(rig.Leading)
	m.Worker(s.file)
	s.begin(api.address, public.address)
	s.say(greeting, "", "You ")
	s.see(greeting, "You ")

	// The readers lose their coordinator, and the model goes on meanwhile.
	second := coordinator()
	first.Kill()
	s.say("will ")
	second.Expect(rig.Leading)
	s.see(greeting, "You will ")

	// They are at one that stands by when the leader dies.
	third := coordinator()
	api.cut()
	public.cut()
	s.say("get ")
	s.see(greeting, "You will get ")
	second.Kill()
	s.say("120 euros", "")
	third.Expect(rig.Leading)
	s.end(m, "You will get 120 euros")
}

// balancer passes each connection on to the address that it gave out last.
type balancer struct {
	t       *testing.T
	address string
	target  atomic.Pointer[string]
	open    chan net.Conn
}

func newBalancer(t *testing.T) *balancer {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	check(t, err)
	t.Cleanup(func() { listener.Close() })
	b := &balancer{t: t, address: listener.Addr().String(), open: make(chan net.Conn, 1000)}
	carry := func(to, from net.Conn) {
		defer to.Close()
		_, _ = io.Copy(to, from)
	}
	go func() {
		for {
			near, err := listener.Accept()
			if err != nil {
				return
			}
			if far, err := net.Dial("tcp", *b.target.Load()); err != nil {
				near.Close()
			} else {
				b.open <- near
				go carry(near, far)
				go carry(far, near)
			}
		}
	}()
	return b
}

func (b *balancer) next() string {
	address := rig.Address(b.t)
	b.target.Store(&address)
	return address
}

func (b *balancer) cut() {
	for range len(b.open) {
		(<-b.open).Close()
	}
}
