package client_test

import (
	"encoding/json"
	"errors"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/stagebell/stagebell/client"
	"github.com/stagebell/stagebell/internal/natstest"
	"github.com/stagebell/stagebell/internal/protocol"
	"github.com/stagebell/stagebell/internal/topology"
	"github.com/stagebell/stagebell/schemas"
	"github.com/stagebell/stagebell/subjects"
)

// scripted is a server on which the test plays the coordinator, to bring about what a real one
// does only by chance.
type scripted struct {
	*client.Client
	t  *testing.T
	nc *nats.Conn
}

func script(t *testing.T, config client.Config) scripted {
	t.Parallel()
	nc := natstest.Connect(t, natstest.Server(t).ClientURL())
	return scripted{must(client.New(nc, config))(t), t, nc}
}

// on answers an endpoint. A nil reply is a request that gets lost.
func on[T any](s scripted, endpoint topology.Endpoint, reply func(T) any) {
	must(s.nc.Subscribe(topology.API(subjects.Default, endpoint), func(msg *nats.Msg) {
		var request T
		if err := json.Unmarshal(msg.Data, &request); err != nil {
			s.t.Error(err)
		}
		body := reply(request)
		out := &nats.Msg{Data: []byte(schemas.JSON(body))}
		if refusal, ok := body.(*schemas.APIError); ok {
			out.Header = nats.Header{protocol.CodeHeader: {string(refusal.Code)}}
		}
		if body != nil {
			_ = msg.RespondMsg(out)
		}
	}))(s.t)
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

func wantCode(t *testing.T, err error, code schemas.Code, says string) {
	t.Helper()
	refusal, ok := errors.AsType[*schemas.APIError](err)
	if !ok || refusal.Code != code || !strings.Contains(err.Error(), says) {
		t.Errorf("got the error %#v (%[1]v), want %s with %q", err, code, says)
	}
}

func TestNoCoordinator(t *testing.T) {
	s := script(t, client.Config{Patience: 50 * time.Millisecond})
	_, err := s.Show(t.Context(), "r1")
	wantCode(t, err, schemas.CodeUnavailable, "stagebell serve")
}

func TestAnAnswerIsRepeatedAsTheSameRequest(t *testing.T) {
	s := script(t, client.Config{})
	tries := make(chan protocol.AnswerRequest, 3)
	on(s, topology.APIAnswer, func(r protocol.AnswerRequest) any {
		tries <- r
		return []any{nil, &schemas.APIError{Code: schemas.CodeUnavailable}, schemas.Summary{}}[len(tries)-1]
	})
	if err := s.Answer(t.Context(), client.Answer{Run: "r1", Text: map[string]string{"ok": "yes"}}); err != nil {
		t.Fatal(err)
	}
	first, second, third := <-tries, <-tries, <-tries
	if first.Request == "" || second.Request != first.Request || third.Request != first.Request {
		t.Errorf("the requests were %q, %q and %q", first.Request, second.Request, third.Request)
	}
	if first.AgeMS != 0 || second.AgeMS < 1000 || third.AgeMS < second.AgeMS {
		t.Errorf("the ages were %d, %d and %d", first.AgeMS, second.AgeMS, third.AgeMS)
	}
}

func TestAStartIsRepeatedWithTheSameID(t *testing.T) {
	s := script(t, client.Config{})
	ids := make(chan string, 2)
	on(s, topology.APIStart, func(r protocol.StartRequest) any {
		ids <- r.ID
		return []any{&schemas.APIError{Code: schemas.CodeUnavailable}, schemas.Run{ID: r.ID}}[len(ids)-1]
	})
	id := must(s.Start(t.Context(), client.Start{Machine: "m"}))(t)
	if first, second := <-ids, <-ids; id == "" || first != id || second != id {
		t.Errorf("sent %q and %q, and returned %q", first, second, id)
	}
}

func TestARefusalIsNotRepeated(t *testing.T) {
	s := script(t, client.Config{})
	var tries atomic.Int32
	on(s, topology.APICancel, func(protocol.RunRequest) any {
		tries.Add(1)
		return &schemas.APIError{Code: schemas.CodeRefused, Message: "too late"}
	})
	wantCode(t, s.Cancel(t.Context(), "r1"), schemas.CodeRefused, "too late")
	if tries.Load() != 1 {
		t.Errorf("it was sent %d times", tries.Load())
	}
}

func TestWaitOutlastsPatience(t *testing.T) {
	s := script(t, client.Config{Patience: time.Nanosecond})
	var tries atomic.Int32
	on(s, topology.APIWait, func(protocol.RunRequest) any {
		if tries.Add(1) < 5 {
			return &schemas.APIError{Code: schemas.CodeUnavailable}
		}
		return schemas.Run{Status: schemas.StatusCompleted}
	})
	run := must(s.Wait(t.Context(), "r1"))(t)
	if run.Path == nil || run.Context == nil || run.Waiting == nil {
		t.Errorf("a nil part in %+v", run)
	}
}

func TestListJoinsPagesUpToItsLimit(t *testing.T) {
	s := script(t, client.Config{})
	on(s, topology.APIList, func(r protocol.ListRequest) any {
		return map[string]schemas.Page[schemas.Summary]{
			"":  {Items: []schemas.Summary{{ID: "a"}, {ID: "b"}}, Next: "1"},
			"1": {Next: "2"},
			"2": {Items: []schemas.Summary{{ID: "c"}, {ID: "d"}}},
		}[r.Cursor]
	})
	for limit, want := range map[int]string{0: "abcd", 1: "a", 3: "abc", 9: "abcd"} {
		got := ""
		for _, run := range collect(t, s.List(t.Context(), client.Filter{Limit: limit})) {
			got += run.ID
		}
		if got != want {
			t.Errorf("the limit %d gave %q, want %q", limit, got, want)
		}
	}
}

func TestFollowMakesUpForLostAndDoubledEvents(t *testing.T) {
	s := script(t, client.Config{})
	var events []schemas.Event
	for i, kind := range []schemas.EventType{"started", "entered", "delegate", "written", "completed"} {
		events = append(events, schemas.Event{Run: "r1", Type: kind, Seq: i + 1})
	}
	var stored atomic.Int32
	stored.Store(1)
	on(s, topology.APIHistory, func(protocol.HistoryRequest) any {
		return schemas.Page[schemas.Event]{Items: events[:stored.Load()]}
	})
	var got []string
	for e, err := range s.Follow(t.Context(), "r1") {
		got = append(got, strconv.Itoa(must(e, err)(t).Seq))
		switch e.Seq {
		case 1: // the second is lost, and others come twice
			stored.Store(4)
			for _, live := range []schemas.Event{events[0], events[2], events[2], {Run: "other", Seq: 1}, events[3]} {
				_ = s.nc.Publish(subjects.Default.Event("m", live.Run, "any"), []byte(schemas.JSON(live)))
			}
		case 4: // the last is never published
			stored.Store(5)
		}
	}
	if want := []string{"1", "2", "3", "4", "5"}; !slices.Equal(got, want) {
		t.Errorf("got the events %v, want %v", got, want)
	}
}

func TestFollowIsSentOtherRunsEventsOnlyOnceItsRunHasAChild(t *testing.T) {
	s := script(t, client.Config{})
	on(s, topology.APIHistory, func(r protocol.HistoryRequest) any {
		return schemas.Page[schemas.Event]{Items: []schemas.Event{{Run: r.Run, Type: "started", Seq: 1}}}
	})
	publish := func(e schemas.Event) {
		must(0, s.nc.Publish(subjects.Default.Event("m", e.Run, "any"), []byte(schemas.JSON(e))))(t)
	}
	isSentOthers := func() bool {
		must(0, s.nc.Flush())(t)
		before := s.nc.Stats().InMsgs
		publish(schemas.Event{Run: "other", Seq: 1})
		must(0, s.nc.Flush())(t)
		return s.nc.Stats().InMsgs > before
	}
	for e, err := range s.Follow(t.Context(), "r1") {
		isChild := must(e, err)(t).Run == "child"
		if isSentOthers() != isChild {
			t.Errorf("at event %d of %s, being sent another run's event is %t", e.Seq, e.Run, !isChild)
		}
		if isChild {
			return
		} else if e.Seq == 1 {
			publish(schemas.Event{Run: "r1", Type: "delegate", Seq: 2, ChildRun: "child"})
		}
	}
	t.Error("the child was not followed")
}
