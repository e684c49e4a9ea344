package sim

import (
	"context"
	"encoding/json"
	"maps"
	"net/http"
	"net/http/httptest"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/stagebell/stagebell/internal/task"
	"github.com/stagebell/stagebell/internal/web"
	"github.com/stagebell/stagebell/schemas"
)

// followers has handlers stream, and readers follow trees over HTTP at any coordinator. They are cut off now and then, and
// resume as an EventSource does.
var followers = feature{
	reaches: []string{
		"tree followed", "tree with children followed", "follower resumed", "follower at a standby", "follower in the archive",
		"text heard live", "text withdrawn", "text given by a reset",
	},
	begin: func(m *mesh) {
		open, spoke := map[*follower]bool{}, map[string]bool{}
		follow := func(a *account) {
			f := &follower{mesh: m, account: a, dice: newDice(m.Uint64(), 3), texts: map[[2]string]string{}}
			open[f] = true
			m.processes.Go(func() {
				f.follow()
				m.post(func() {
					delete(open, f)
					f.check(spoke)
				})
			})
		}
		m.onJob(func(j *job) { j.speaks = m.chance(40); spoke[j.id] = j.speaks })
		m.onRevision(func(r revision) {
			if !r.background() && m.chance(map[bool]int{true: 20, false: 1}[len(r.past) == 1 && r.parent == nil]) {
				follow(r.account)
			}
		})
		m.onArchived(func(a *account) {
			if !a.background() && m.chance(5) {
				m.reach("follower in the archive")
				follow(a)
			}
		})
		m.onOver(func() {
			m.await(func() {
				for f := range open { // a compensation may wait for a person for ever, also in a later run with the id
					must(!m.ledger.accounts[f.account.id].ended, followed, "a follower outlasts %s", short(f.account.id))
				}
			})
		})
	},
}

// keepText are the events after which a call's text stands.
var keepText = []schemas.EventType{schemas.EventWritten, schemas.EventDecided, schemas.EventWaiting}

// follower belongs to its own goroutine, until it is checked.
type follower struct {
	dice
	mesh    *mesh
	account *account

	lastID  string
	events  []schemas.Event
	texts   map[[2]string]string // by run and call
	reached []string
	status  int // of the last reply
}

func (f *follower) follow() {
	m := f.mesh
	ctx, stop := context.WithCancel(context.Background())
	defer stop()
	go func() {
		select {
		case <-m.over:
			stop()
		case <-ctx.Done():
		}
	}()
	for f.status == 0 || f.status == http.StatusOK {
		chosen := make(chan *web.Ports, 1)
		m.post(func() { chosen <- m.anyPorts() })
		select {
		case ports := <-chosen:
			f.connect(ctx, ports)
		case <-ctx.Done():
		}
		if task.Sleep(ctx, f.within(time.Second)) != nil {
			return
		}
	}
}

func (m *mesh) anyPorts() *web.Ports {
	running := slices.DeleteFunc(slices.Collect(maps.Values(m.coordinators)), func(p *process) bool { return p.stopped })
	if len(running) == 0 {
		return new(web.Ports)
	}
	slices.SortFunc(running, func(a, b *process) int { return strings.Compare(a.conn.Name, b.conn.Name) })
	p := pick(m.dice, running...)
	if p.conn != m.leader {
		m.reach("follower at a standby")
	}
	return p.ports
}

func (f *follower) connect(ctx context.Context, ports *web.Ports) {
	r := httptest.NewRequestWithContext(ctx, http.MethodGet, "/v1/runs/"+f.account.id+"/events", nil)
	r.Header.Set("Accept", web.EventStreamType)
	r.Header.Set("Last-Event-ID", f.lastID)
	reply := &cutReply{ResponseRecorder: httptest.NewRecorder(), writes: pick(f.dice, 1<<30, 1<<30, 2+f.IntN(30))}
	ports.ServeAPI(reply, r, true)
	resumed := f.lastID != ""
	for block := range strings.SplitSeq(reply.Body.String(), "\n\n") {
		fields := map[string]string{}
		for line := range strings.SplitSeq(block, "\n") {
			name, value, _ := strings.Cut(line, ": ")
			fields[name] = value
		}
		if fields["event"] != "" {
			f.take(fields["id"], schemas.EventType(fields["event"]), []byte(fields["data"]))
			if resumed {
				f.reached, resumed = append(f.reached, "follower resumed"), false
			}
		}
	}
	f.status = reply.Code
}

func (f *follower) take(id string, kind schemas.EventType, data []byte) {
	var e schemas.Event
	var t schemas.Token
	_, _ = json.Unmarshal(data, &e), json.Unmarshal(data, &t) // what is not read fails the check
	switch call := [2]string{t.Run, t.Call}; kind {
	case schemas.EventToken:
		f.texts[call] += t.Text
		f.reached = append(f.reached, "text heard live")
	case schemas.EventReset:
		if t.Text != "" {
			f.reached = append(f.reached, "text given by a reset")
		} else if f.texts[call] != "" {
			f.reached = append(f.reached, "text withdrawn")
		}
		f.texts[call] = t.Text
	default:
		f.lastID, f.events = id, append(f.events, e)
	}
}

// cutReply is a connection that breaks after some writes.
type cutReply struct {
	*httptest.ResponseRecorder
	writes int
}

func (c *cutReply) WriteString(text string) (int, error) {
	if c.writes--; c.writes < 0 {
		return 0, http.ErrAbortHandler
	}
	return c.ResponseRecorder.WriteString(text)
}

// check holds that the reader has each event of the tree up to an end of the run, once and in order, and each call's text.
func (f *follower) check(spoke map[string]bool) {
	m, top := f.mesh, f.account
	m.trace.about = top.id
	if m.ledger.changed(top) || f.status == http.StatusOK { // or the schedule is over
		return
	}
	must(f.status == http.StatusNoContent && len(f.events) > 0, followed, "the stream of %s ends with status %d", short(top.id), f.status)
	end, err := strconv.ParseUint(strings.Split(f.lastID, "-")[1], 10, 64)
	sound(err)
	type placed struct {
		schemas.Event
		place uint64
	}
	var want []placed
	for _, a := range m.ledger.order {
		if a.root() != top.root() || !a.under(top.id) {
			continue
		}
		had := 0
		for _, p := range a.past {
			for ; had < p.Seq && p.place <= end; had++ {
				e := a.events[had]
				e.Run = a.id
				want = append(want, placed{e, p.place})
			}
		}
	}
	slices.SortStableFunc(want, func(a, b placed) int { return int(a.place) - int(b.place) })
	must(len(want) == len(f.events), followed, "the stream of %s has %d events, and should have %d", short(top.id), len(f.events), len(want))
	ended := false // by then, which may be later than its end: a descendant can be migrated afterwards
	for _, p := range top.past {
		if p.place <= end {
			ended = p.Status.Ended()
		}
	}
	must(ended, followed, "the stream of %s ends at %s, before the run", short(top.id), f.lastID)
	for i, got := range f.events {
		e := want[i].Event
		must(got.Run == e.Run && got.Seq == e.Seq && got.Type == e.Type, followed, "event %d of the stream is %s", i+1, schemas.JSON(&got))
		if e.Run != top.id {
			f.reached = append(f.reached, "tree with children followed")
		}
		if call := [2]string{e.Run, e.Call}; slices.Contains(keepText, e.Type) && e.Trace != nil && spoke[e.Trace.Version] {
			must(f.texts[call] == e.Trace.Version+opening+closing, followed, "the text of #%s of %s is %q", number(e.Call), short(e.Run), f.texts[call])
			delete(f.texts, call)
		}
	}
	for call, text := range f.texts {
		must(text == "", followed, "%q is left of #%s of %s", text, number(call[1]), short(call[0]))
	}
	slices.Sort(f.reached)
	for _, feature := range append(slices.Compact(f.reached), "tree followed") {
		m.reach(feature)
	}
}
