package coordinator_test

import (
	"bufio"
	"bytes"
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"net"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/rs/zerolog"

	"github.com/stagebell/stagebell/coordinator"
	"github.com/stagebell/stagebell/internal/natstest"
	"github.com/stagebell/stagebell/internal/topology"
	"github.com/stagebell/stagebell/internal/web"
	"github.com/stagebell/stagebell/schemas"
	"github.com/stagebell/stagebell/stageworker"
)

const story = `
fsm:
  name: story
  initialState: think
  context: { plot: { type: string, private: true }, aside: { type: string, private: true } }
  states:
    think: { call: teller, input: the plot, into: plot, transitions: [{ toState: muse }] }
    muse: { call: chapter, input: an aside, into: aside, transitions: [{ toState: tell }] }
    tell: { forEach: "['one', 'two\\n\\nevent: failed\\r']", call: chapter, concurrency: 2, transitions: [{ toState: done }] }
    done: { terminal: true, output: the end }
---
agents:
  - { id: chapter, type: sequential, sub_agents: [teller] }
  - { id: teller, type: external, retry: { attempts: 2, backoff: 1ms } }
` + broom

const allowedSite = "https://shop.example.com"

// tell streams its input, though only at the second attempt.
func tell(_ context.Context, call *stageworker.Call) (stageworker.Result, error) {
	if call.Attempt == 1 {
		call.Stream("wrong")
		return stageworker.Result{}, errors.New("broken off")
	}
	input, err := call.Input()
	call.Stream(input)
	return stageworker.Result{Output: input}, err
}

// site is a coordinator with the API and /watch/ on one port.
type site struct {
	*rig
	address string
	conn    *nats.Conn // the coordinator's
	stop    func()
}

func (r *rig) open(yaml string) site {
	r.t.Helper()
	ports, listener := &web.Ports{Public: true, Origins: []string{allowedSite}}, must(net.Listen("tcp", "127.0.0.1:0"))(r.t)
	conn := natstest.Connect(r.t, r.url)
	c := must(coordinator.Start(r.ctx, conn, coordinator.Config{TrustSync: true, Sources: r.sources(yaml), Ports: ports}))(r.t)
	r.t.Cleanup(c.Close)
	server := web.Serve(listener, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if web.IsAPI(r) {
			ports.ServeAPI(w, r, true)
		} else {
			ports.ServePublic(w, r)
		}
	}), zerolog.Nop())
	r.t.Cleanup(func() { _ = server.Close() })
	return site{r, listener.Addr().String(), conn, c.Close}
}

// get takes headers as names and values in turn.
func (s site) get(path string, headers ...string) (status int, body io.Reader) {
	s.t.Helper()
	request := must(http.NewRequestWithContext(s.ctx, http.MethodGet, "http://"+s.address+path, nil))(s.t)
	for i := 0; i < len(headers); i += 2 {
		request.Header.Set(headers[i], headers[i+1])
	}
	reply, err := http.DefaultClient.Do(request)
	s.check(err)
	s.t.Cleanup(func() { reply.Body.Close() })
	return reply.StatusCode, reply.Body
}

func (s site) watchPath(run string) string {
	s.t.Helper()
	var reply struct{ Watch string }
	_, body := s.get("/v1/runs/" + run)
	s.check(json.NewDecoder(body).Decode(&reply))
	return reply.Watch
}

type sent struct{ id, name, data string }

// read takes events until one has a name, or the stream ends.
func read(stream io.Reader, until string) (events []sent) {
	var next sent
	for lines := bufio.NewReader(stream); ; {
		line, err := lines.ReadString('\n')
		if err != nil {
			return events
		}
		switch field, value, _ := strings.Cut(strings.TrimSuffix(line, "\n"), ": "); {
		case field == "id":
			next.id = value
		case field == "event":
			next.name = value
		case field == "data":
			next.data = value
		case line == "\n" && next.name == until && until != "":
			return append(events, next)
		case line == "\n" && next.name != "":
			events, next = append(events, next), sent{}
		}
	}
}

func (s site) follow(path, after string) []sent {
	s.t.Helper()
	_, body := s.get(path, "Last-Event-ID", after)
	return read(body, "")
}

func storedOf(events []sent) []sent {
	return slices.DeleteFunc(slices.Clone(events), func(e sent) bool { return e.name == "token" || e.name == "reset" })
}

// texts returns what some events add up to for each call, sorted.
func texts(events ...[]sent) []string {
	calls := map[string]string{}
	for _, e := range slices.Concat(events...) {
		var t schemas.Token
		if json.Unmarshal([]byte(e.data), &t); e.name == "reset" { //nolint:errcheck // it then has no text
			calls[t.Run+t.Call] = t.Text
		} else if e.name == "token" {
			calls[t.Run+t.Call] += t.Text
		}
	}
	return slices.DeleteFunc(slices.Sorted(maps.Values(calls)), func(text string) bool { return text == "" })
}

func (r *rig) wantTexts(when string, got []string, want ...string) {
	r.t.Helper()
	if !slices.Equal(got, want) {
		r.t.Errorf("%s, the texts are %.200q, want %.200q", when, got, want)
	}
}

const second = "two\n\nevent: failed\r"

func TestAStreamResumesAfterAnyEventWhereverTheRunIs(t *testing.T) {
	r := newRig(t)
	r.lead(story)
	s, path := r.open(""), "/v1/runs/r/events"
	r.start("story", "r")
	_, body := s.get(path)
	r.serve("teller", tell)
	live := read(body, "")
	r.wantTexts("live", texts(live), "an aside", "one", "the plot", second)
	want, count := storedOf(live), 0
	for e, err := range r.Follow(r.ctx, "r") {
		r.check(err)
		if count++; !slices.ContainsFunc(want, func(got sent) bool { return got.name == string(e.Type) && got.data == schemas.JSON(&e) }) {
			t.Errorf("the stream lacks %s", schemas.JSON(&e))
		}
	}
	if count != len(want) || want[count-1].name != "completed" {
		t.Fatalf("of %d events, the stream has %v", count, want)
	}
	for _, where := range []string{"bucket", "archive"} {
		if where == "archive" {
			r.trim()
		}
		for i, last := range live {
			if last.id == "" {
				continue
			}
			// The reader may have had any text that came before the next id.
			had := live[:i+1+max(slices.IndexFunc(live[i+1:], func(e sent) bool { return e.id != "" }), 0)]
			rest := s.follow(path, last.id)
			if !slices.Equal(slices.Concat(storedOf(had), storedOf(rest)), want) {
				t.Fatalf("in the %s, after %v came %v", where, last, rest)
			}
			r.wantTexts("in the "+where+" after "+last.data, texts(had, rest), texts(live)...)
		}
	}
	for after, status := range map[string]int{want[count-1].id: http.StatusNoContent, "7": http.StatusBadRequest, want[0].id + " or so": http.StatusBadRequest} {
		if got, _ := s.get(path, "Last-Event-ID", after); got != status {
			t.Errorf("after %q the status is %d, want %d", after, got, status)
		}
	}

	var backup bytes.Buffer
	r.check(coordinator.Backup(r.ctx, r.nc, coordinator.Config{}, &backup))
	r.check(errors.Join(r.Purge(r.ctx, "r"), r.AwaitErased(r.ctx)))
	r.check(coordinator.Restore(r.ctx, r.nc, coordinator.Config{}, bytes.NewReader(backup.Bytes())))
	must(r.Show(r.ctx, "r"))(t)
	again := s.follow(path, want[count/2].id)
	if !slices.EqualFunc(storedOf(again), want, func(a, b sent) bool { return a.data == b.data }) {
		t.Errorf("after a restore came %v", again)
	}
	r.wantTexts("after a restore", texts(live, again), texts(live)...)
}

func TestResumingALongRunReadsOnlyWhatIsNew(t *testing.T) {
	r := newRig(t)
	r.lead(`fsm: { name: long, initialState: all, states: { all: { call: teller, loop: { max: 300 }, transitions: [{ toState: done }] }, done: { terminal: true } } }`)
	s := r.open("")
	r.serve("teller", func(_ context.Context, call *stageworker.Call) (stageworker.Result, error) {
		call.Stream("word")
		return stageworker.Result{Output: "word"}, nil
	})
	r.start("long", "r")
	s.follow("/v1/runs/r/events", "")
	for _, path := range []string{"/v1/runs/r/events", s.watchPath("r")} {
		before := s.conn.Stats().InBytes
		all := s.follow(path, "")
		between := s.conn.Stats().InBytes
		last := len(all) - 2
		for all[last].name != "delegate" && (all[last].name != "reset" || all[last].id == "") {
			last--
		}
		rest := s.follow(path, all[last].id)
		if whole, part := between-before, s.conn.Stats().InBytes-between; part > whole/5 {
			t.Errorf("%s reads %d bytes, and %d to resume near the end", path, whole, part)
		}
		if !slices.Equal(storedOf(rest), storedOf(all[last+1:])) || !slices.Equal(texts(all[:last+1], rest), texts(all)) {
			t.Errorf("%s goes on with %v", path, rest)
		}
	}
}

func TestAStartThatIsCutOffNamesItsRun(t *testing.T) {
	r := newRig(t)
	s := r.open(story)
	r.serve("teller", func(context.Context, *stageworker.Call) (stageworker.Result, error) {
		s.stop()
		return stageworker.Result{}, nil
	})
	reply, err := http.Post("http://"+s.address+"/v1/runs?wait=1m", "", strings.NewReader(`{"machine": "story"}`))
	r.check(err)
	defer reply.Body.Close()
	id := strings.TrimPrefix(reply.Header.Get("Location"), "/v1/runs/")
	if body := string(must(io.ReadAll(reply.Body))(t)); reply.StatusCode != http.StatusServiceUnavailable || !strings.Contains(body, "with the id "+id) {
		t.Fatalf("got %s: %s", reply.Status, body)
	}
	r.lead(story)
	must(r.Show(r.ctx, id))(t)
}

func TestAStrangerIsToldOnlyWhatIsPublicAndOnlyOnASignedPath(t *testing.T) {
	r := newRig(t)
	s := r.open(story)
	r.start("story", "r")
	path := s.watchPath("r")
	_, body := s.get(path, "Origin", allowedSite)
	r.serve("teller", tell)
	live := read(body, "")
	for when, events := range map[string][]sent{"live": live, "afterwards": s.follow(path, "")} {
		r.wantTexts(when, texts(events), "one", second)
		var told []string
		for _, e := range storedOf(events) {
			told = append(told, e.data)
		}
		r.wantTexts(when, told, `{"type":"running","run":"r","status":"running"}`, `{"type":"completed","run":"r","status":"completed","output":"the end"}`)
	}
	for i, last := range live {
		if last.id != "" {
			r.wantTexts("after "+last.data, texts(live[:i+1], s.follow(path, last.id)), "one", second)
		}
	}

	secret := must(must(r.js.Stream(r.ctx, topology.MetaStream(ns)))(t).GetLastMsgForSubject(r.ctx, topology.Meta(ns, "secret")))(t).Data
	expiring := func(after time.Duration) string {
		signed := fmt.Sprintf("%s.%x.", path[:strings.IndexByte(path, '.')], int64(schemas.TimeOf(time.Now().Add(after))))
		mac := hmac.New(sha256.New, secret)
		mac.Write([]byte(signed))
		return signed + base64.RawURLEncoding.EncodeToString(mac.Sum(nil))
	}
	want := func(status int, path string, headers ...string) {
		t.Helper()
		if got, _ := s.get(path, headers...); got != status {
			t.Errorf("%s with %q: the status is %d, want %d", path, headers, got, status)
		}
	}
	want(http.StatusOK, expiring(time.Hour))
	want(http.StatusForbidden, expiring(-time.Hour))
	want(http.StatusForbidden, path, "Origin", "https://other.example.com")
	want(http.StatusNoContent, path, "Last-Event-ID", live[len(live)-1].id)
	r.start("story", "other")
	for _, wrong := range []string{"/watch/", "/watch/r", path + "A", path[:len(path)-1], strings.Replace(path, "/r/", "/other/", 1), strings.Replace(path, ".", ".1", 1)} {
		want(http.StatusNotFound, wrong)
	}
	r.check(r.Purge(r.ctx, "r"))
	r.start("story", "r")
	want(http.StatusNotFound, path)
}

func TestTheTextOfAWorkerThatKnowsNoResetsIsWithdrawnToo(t *testing.T) {
	r := newRig(t)
	s, heard := r.open(story), make(chan struct{})
	r.start("teller", "r")
	_, body := s.get("/v1/runs/r/events")
	r.serve("teller", func(_ context.Context, call *stageworker.Call) (_ stageworker.Result, err error) {
		_ = r.nc.Publish(ns.Tokens("r"), fmt.Appendf(nil, `{"v":1,"run":"r","call":"of none","text":"stray"}`))
		_ = r.nc.Publish(ns.Tokens("r"), fmt.Appendf(nil, `{"v":1,"run":"r","call":%q,"text":"attempt %d"}`, call.Token, call.Attempt))
		if <-heard; call.Attempt == 1 {
			err = errors.New("broken off")
		}
		return stageworker.Result{}, err
	})
	var events []sent
	body = bufio.NewReader(body)
	for range 2 {
		events = append(events, read(body, "token")...)
		heard <- struct{}{}
	}
	r.wantTexts("at the end", texts(events, read(body, "")), "attempt 2")
}

func TestAReaderThatStallsIsDroppedHoldsUpNobodyAndResumes(t *testing.T) {
	r := newRig(t)
	s := r.open(`fsm: { name: flood, initialState: all, states: { all: { forEach: "lists.range(4)", call: teller, transitions: [{ toState: done }] }, done: { terminal: true } } }`)
	text := strings.Repeat("\x01", 1<<20) // of which JSON makes more than the sockets hold
	r.start("flood", "r")
	conn := must(net.Dial("tcp", s.address))(t)
	defer conn.Close()
	r.check(conn.(*net.TCPConn).SetReadBuffer(64 << 10))
	must(io.WriteString(conn, "GET /v1/runs/r/events HTTP/1.1\r\nHost: here\r\n\r\n"))(t)
	stalled, err := http.ReadResponse(bufio.NewReader(conn), nil)
	r.check(err)
	defer stalled.Body.Close()
	r.serve("teller", func(_ context.Context, call *stageworker.Call) (stageworker.Result, error) {
		call.Stream(text)
		return stageworker.Result{}, nil
	})
	r.wantTexts("for another reader", texts(s.follow("/v1/runs/r/events", "")), text, text, text, text)
	time.Sleep(web.Stall + 2*time.Second) // which is what is tested
	had := read(stalled.Body, "")
	ids := storedOf(had)
	if ids[len(ids)-1].name == "completed" {
		t.Fatal("the reader has not been dropped")
	}
	r.wantTexts("once it has resumed", texts(had, s.follow("/v1/runs/r/events", ids[len(ids)-1].id)), text, text, text, text)
}
