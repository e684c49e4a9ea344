package sim

import (
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/stagebell/stagebell/internal/codec"
	"github.com/stagebell/stagebell/internal/engine/reducer"
	"github.com/stagebell/stagebell/internal/protocol"
	"github.com/stagebell/stagebell/internal/stored"
	"github.com/stagebell/stagebell/internal/streams"
	"github.com/stagebell/stagebell/internal/testkit/inmemory"
	"github.com/stagebell/stagebell/internal/topology"
	"github.com/stagebell/stagebell/internal/trigger"
	"github.com/stagebell/stagebell/machine"
	"github.com/stagebell/stagebell/schemas"
)

const (
	triggered = "each message for a trigger takes effect once, or is refused"

	shopSecretEnv, shopSecret = "SHOP_SECRET", "secret"
)

// shopMachines has orders that are found by a number, which several have in turn, or at once.
const shopMachines = `
fsm:
  name: order
  initialState: open
  policy: { retention: 20s }
  context: { number: { type: int, input: true, index: true }, marks: { type: list }, closed: { type: bool } }
  triggers:
    - { name: hook-open, webhook: &hook { verify: github, secretEnv: SHOP_SECRET }, start: &open { input: "{{ message.id }}", set: { number: "{{ message.number }}" } } }
    - { name: hook-mark, webhook: *hook, answer: &mark { where: { number: "{{ message.number }}" }, set: { marks: ["{{ message.id }}"] } } }
    - { name: hook-close, webhook: *hook, answer: &close { where: { number: "{{ message.number }}" }, set: { closed: true } } }
    - { name: stream-open, nats: { stream: SHOP, subject: shop.open }, start: *open }
    - { name: stream-mark, nats: { stream: SHOP, subject: shop.mark }, answer: *mark }
    - { name: stream-close, nats: { stream: SHOP, subject: shop.close }, answer: *close }
  states:
    open:
      requires: [{ name: closed, from: event }, { name: marks, from: event, required: false }]
      transitions: [{ toState: done }]
    done: { terminal: true }
---
fsm:
  name: notice
  initialState: done
  policy: { retention: 5s }
  triggers:
    - { name: waits, event: { machine: order, type: waiting }, start: &told { input: "{{ message.run }} {{ message.seq }}" } }
    - { name: ends, event: { machine: order, type: completed }, start: *told }
  states:
    done: { terminal: true }
`

// shopReaches is as [feature.reaches].
var shopReaches = []string{
	"hook taken", "hook taken by a standby", "hook failed", "stream message", "message repeated after a purge", "early message taken",
	"refused for several runs", "refused for an ended run", "refused after a day", "event heard",
	"leader struck after a choice", "leader struck before a receipt", "leader frozen", "server restarted", "store full",
}

// shop is a schedule of messages for triggers.
type shop struct {
	*mesh
	app streams.Stream
	// parcels is by id: a message's own or, for an event, its run and its number.
	parcels map[string]*parcel
	byKey   map[string]*parcel
	live    map[string]int // the numbers of the orders
}

// parcel is a message that is owed one effect or one refusal.
type parcel struct {
	ID     string `json:"id"`
	Number int    `json:"number"`
	kind   string

	hooked, early  bool
	taken, refusal string
}

func playShop(seed uint64, reached tally, newFolder func() string) (*trace, *violation) {
	m := newMesh(nil, seed, reached, &trace{began: time.Now(), roots: map[string]string{}})
	defer m.stop()
	if m.chance(10) {
		m.folder = newFolder()
	}
	s := &shop{mesh: m, parcels: map[string]*parcel{}, byKey: map[string]*parcel{}, live: map[string]int{}}
	return m.trace, catch(s.play)
}

func (s *shop) play() {
	set, findings := machine.Parse(machine.File{Name: "shop.yaml", Data: []byte(shopMachines)})
	sound(findings.Err())
	s.app = s.client.Stream(inmemory.StreamConfig{Name: "SHOP", Subjects: []string{"shop.*"}})
	sound(s.app.Ensure(context.Background()))
	s.storm = s.brew()
	s.storm.leader *= 3 // there are fewer commits to strike at
	s.logf("", "latency %s, storm %+v", s.latency, s.storm)
	s.found(set.Sources)
	s.startCoordinator(nil, nil)
	s.listen()
	s.net.SetFaults(s.storm.Faults)
	s.after(s.storm.lasts, s.calm)
	burst := s.within(s.storm.lasts)
	for range 10 + s.IntN(30) {
		p := &parcel{ID: s.name("m"), Number: s.IntN(8), kind: pick(s.dice, "open", "open", "mark", "mark", "mark", "mark", "close", "close"), hooked: s.chance(60)}
		s.after(pick(s.dice, burst, s.within(s.storm.lasts), s.within(s.storm.lasts)), func() { s.send(p) })
	}
	s.await(func() { s.checkDealtWith(true) })
	s.moveClock(trigger.EarlyAge)
	s.await(func() { s.checkDealtWith(false) })
}

func (s *shop) send(p *parcel) {
	s.logf("", "a sender has %s %s for number %d", p.kind, p.ID, p.Number)
	if !p.hooked {
		s.goes(func() func() {
			s.app.Append(context.Background(), []streams.Write{{Subject: "shop." + p.kind, Data: []byte(schemas.JSON(p))}})
			return func() {} // it is owed something if the stream has stored it
		})
		return
	}
	s.parcels[p.ID] = p
	running := slices.DeleteFunc(slices.Collect(maps.Values(s.coordinators)), func(c *process) bool { return c.stopped })
	if len(running) == 0 {
		s.after(time.Second, func() { s.send(p) })
		return
	}
	slices.SortFunc(running, func(a, b *process) int { return strings.Compare(a.conn.Name, b.conn.Name) })
	to, body, mac := pick(s.dice, running...), schemas.JSON(p), hmac.New(sha256.New, []byte(shopSecret))
	mac.Write([]byte(body))
	s.goes(func() func() {
		request, reply := httptest.NewRequest(http.MethodPost, "/hooks/order/hook-"+p.kind, strings.NewReader(body)), httptest.NewRecorder()
		request.Header.Set("X-Hub-Signature-256", "sha256="+hex.EncodeToString(mac.Sum(nil)))
		to.ports.ServeHooks(reply, request)
		return func() {
			s.logf("", "%s replies %d to %s", to.conn.Name, reply.Code, p.ID)
			must(reply.Code == http.StatusOK || reply.Code == http.StatusServiceUnavailable, triggered, "a hook replies %s", reply.Body)
			if reply.Code != http.StatusOK {
				s.reach("hook failed")
			} else if s.reach("hook taken"); to.conn != s.leader {
				s.reach("hook taken by a standby")
			}
			if reply.Code != http.StatusOK || s.chance(35) {
				s.after(s.within(pick(s.dice, s.latency, 5*time.Second)), func() { s.send(p) })
			}
		}
	})
}

func (s *shop) listen() {
	s.onNote(inmemory.Stored, "SHOP", func(n *inmemory.Note) {
		p := &parcel{kind: strings.TrimPrefix(n.Subject, "shop.")}
		sound(json.Unmarshal(n.Data, p))
		s.parcels[p.ID] = p
		s.reach("stream message")
	})
	s.onNote(inmemory.Stored, topology.MetaStream(ns), func(n *inmemory.Note) {
		if n.Subject == topology.Meta(ns, "leader") && !strings.Contains(string(n.Data), `"holder":""`) {
			s.leader = n.Conn
		}
	})
	s.onNote(inmemory.Struck, "", s.struck)
	// A message can be read before it is synced, so its key is learnt as it is sent.
	s.onNote(inmemory.Sent, topology.TriggerStream(ns), func(n *inmemory.Note) {
		if d, p := new(stored.Delivery), new(parcel); n.Subject == topology.Arrived(ns, "order") && codec.Unpack(n.Data, d) == nil {
			sound(json.Unmarshal(d.Body, p))
			s.byKey[d.Key.String()] = s.parcels[p.ID]
		}
	})
	s.onNote(inmemory.Stored, topology.ChoiceStream(ns), func(n *inmemory.Note) { s.trouble(n, "leader struck after a choice") })
	s.onNote(inmemory.Stored, topology.EarlyStream(ns), func(n *inmemory.Note) {
		var d stored.Delivery
		sound(codec.Unpack(n.Data, &d))
		s.logf("", "%s keeps %s", n.Conn.Name, d.Body)
		s.byKey[d.Key.String()].early = true
		s.trouble(n, "leader struck after keeping a message")
	})
	s.onNote(inmemory.Stored, topology.RunStream(ns), func(n *inmemory.Note) {
		if key := strings.TrimPrefix(n.Subject, topology.Record(ns, "")); !strings.Contains(key, ".") && n.Header.Get(stored.CopyHeader) == "" {
			s.committed(n, unpack(n.Data))
			s.trouble(n, "leader struck before a receipt")
		}
	})
	s.onNote(inmemory.Stored, topology.RefusedStream(ns), s.refused)
}

// trouble may strike just after a coordinator has stored something.
func (s *shop) trouble(n *inmemory.Note, name string) {
	if p := s.coordinators[n.Conn]; p != nil && s.fault(s.storm.leader, name) {
		s.strike(p)
	}
	if s.fault(s.storm.server, "server restarted") {
		s.after(s.within(4*s.latency), func() { s.restart() })
	} else if s.fault(s.storm.server, "store full") {
		full := pick(s.dice, topology.RunStream, topology.TriggerStream, topology.EarlyStream, topology.ChoiceStream, topology.ReceiptStream, topology.RefusedStream)
		s.net.Fill(s.within(8*time.Second), full(ns))
	}
}

func (s *shop) committed(n *inmemory.Note, record *stored.Record) {
	if record.Purging {
		s.logf("", "%s is purged", record.ID)
		return
	}
	events, err := reducer.Events(record, func(string, int) ([]byte, error) { return nil, schemas.ErrNoValue })
	sound(err)
	input, _ := record.Input.Inline.(string)
	number, _ := strconv.Atoi(codec.Text(record.Indexed["number"]))
	for _, e := range events {
		s.logf("", "%s stores %s %d of %s", n.Conn.Name, e.Type, e.Seq, e.Run)
		switch {
		case e.Type == schemas.EventStarted && record.Machine == "notice":
			s.reach("event heard")
			s.take(s.parcels[input], record)
		case record.Machine == "notice":
		case e.Type == schemas.EventStarted:
			s.live[record.ID] = number
			s.take(s.parcels[input], record)
		case e.Type == schemas.EventWritten && e.Request != "":
			p := s.byKey[e.Request]
			s.take(p, record)
			must(p.Number == number, triggered, "%s has gone to an order with another number", p.ID)
		case e.Type == schemas.EventWaiting, e.Type == schemas.EventCompleted:
			id := fmt.Sprint(e.Run, " ", e.Seq)
			s.parcels[id] = &parcel{ID: id, kind: "event"}
		}
		if e.Type.Ending() && record.Machine == "order" {
			delete(s.live, record.ID)
			s.after(s.soon()/4, func() { s.purge(record.ID, s.parcels[input]) })
		}
	}
}

func (s *shop) take(p *parcel, record *stored.Record) {
	must(p != nil, triggered, "%s has taken a message that nobody has sent", record.ID)
	s.logf("", "       %s takes effect", p.ID)
	must(p.taken == "", triggered, "%s takes effect in %s, and then in %s", p.ID, p.taken, record.ID)
	must(p.refusal == "", triggered, "%s is refused, and then takes effect: %s", p.ID, p.refusal)
	p.taken = record.ID
	if p.early {
		s.reach("early message taken")
	}
}

func (s *shop) purge(run string, start *parcel) {
	if s.chance(50) {
		return
	}
	s.ask(run, topology.APIPurge, &protocol.PurgeRequest{Run: run}, func(error) {
		if start.hooked = start.hooked && s.chance(70); start.hooked {
			s.reach("message repeated after a purge")
			s.send(start)
		}
	})
}

func (s *shop) refused(n *inmemory.Note) {
	var r schemas.Refusal
	sent := new(parcel)
	sound(json.Unmarshal(n.Data, &r))
	sound(json.Unmarshal(r.Body, sent))
	s.logf("", "%s refuses %s: %s", n.Conn.Name, sent.ID, r.Reason)
	p := s.parcels[sent.ID]
	must(p != nil && p.kind != "open", triggered, "a start is refused: %s", r.Reason)
	if n.Conn != s.leader { // its refusal may have been held up on the way, and is then one too many
		return
	}
	must(p.taken == "", triggered, "%s takes effect, and is then refused: %s", p.ID, r.Reason)
	p.refusal = r.Reason
	for text, name := range map[string]string{"several": "refused for several runs", "already ended": "refused for an ended run", "a day": "refused after a day"} {
		if strings.Contains(r.Reason, text) {
			s.reach(name)
		}
	}
	s.trouble(n, "leader struck after a refusal")
}

// checkDealtWith holds that no message is left but, with mayWait, those that have no run.
func (s *shop) checkDealtWith(mayWait bool) {
	must(s.errands == 0 && s.net.Late() == 0, ends, "a sender has no reply long after the last fault")
	left, early := s.net.Copy(topology.TriggerStream(ns)).Messages(), s.net.Copy(topology.EarlyStream(ns)).Messages()
	must(len(left) == 0, triggered, "%d messages stay in the tray", len(left))
	must(len(s.net.Copy(topology.ChoiceStream(ns)).Messages()) == 0, triggered, "choices stay")
	must(mayWait || len(early) == 0, triggered, "%d early messages stay for more than a day", len(early))
	refusals := s.net.Copy(topology.RefusedStream(ns)).Messages()
	for _, p := range s.parcels {
		holds := func(m streams.Message) bool {
			var d stored.Delivery
			return codec.Unpack(m.Data, &d) == nil && s.byKey[d.Key.String()] == p
		}
		listed := func(m streams.Message) bool {
			var r schemas.Refusal
			return json.Unmarshal(m.Data, &r) == nil && string(r.Body) == schemas.JSON(p)
		}
		if p.taken == "" && p.refusal == "" && !slices.ContainsFunc(refusals, listed) {
			must(slices.ContainsFunc(early, holds), triggered, "%s %s is lost", p.kind, p.ID)
			must(!slices.Contains(slices.Collect(maps.Values(s.live)), p.Number), triggered, "%s waits for a run that is there", p.ID)
		}
	}
}
