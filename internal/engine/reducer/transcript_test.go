package reducer_test

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/cockroachdb/datadriven"

	"github.com/stagebell/stagebell/internal/engine/reducer"
	"github.com/stagebell/stagebell/internal/engine/world"
	"github.com/stagebell/stagebell/internal/protocol"
	"github.com/stagebell/stagebell/internal/spec"
	"github.com/stagebell/stagebell/internal/stored"
	"github.com/stagebell/stagebell/machine"
	"github.com/stagebell/stagebell/schemas"
)

// TestTranscripts plays the files in testdata. Pass -rewrite to record them anew, and read the difference.
//
// "define" takes definitions. "play" takes a script for a new world with the last definitions:
//
//	start MACHINE [INPUT] FIELDS   -thread, -submitter
//	answer FIELDS                  -ago (its stamp), -visit, -seq (its place in the inbox), -submitter
//	reply CALL [OUTPUT] FIELDS     -data, -assign, -seen, -structured, -tokens, -cost, -requests, -holder, -as
//	fail CALL MESSAGE              -kind, -final, and those of reply
//	suspend CALL ID:=NEED          -saved, -took (of its timeout), and those of reply
//	claim, alive, release CALL     -lost, -old (it knows no gates), and those of reply
//	inspect CALL                   all that its worker is told
//	wait D                         time passes, and timers fire on time
//	skip D, wake                   time passes while nobody leads; then every overdue run is ticked
//	hold, deliver N, flush         posts between runs pile up; the Nth arrives; all arrive again
//	lose, resend                   every summon and post is lost; a new leader carries out all effects
//	plant MACHINE [STATE] FIELDS   another program writes or changes the record; tick brings it to rest
//	retry FIELDS, fork ID FIELDS   a fork is from the newest revision; -undo
//	migrate OLD=NEW                to the definitions of the last "revise"
//	cancel                         -leave (no undo), -doomed (it learns that an ancestor is ending)
//	show
//
// Commands go to the root run, or to the child that -run names. A CALL is an agent, for its oldest open
// summon, or #N. F=V gives text, and F:=V a typed value in JSON. Quotes are Go's, and "ab"*9 repeats.
func TestTranscripts(t *testing.T) {
	datadriven.Walk(t, "testdata", func(t *testing.T, path string) {
		var set, revised *machine.Set
		datadriven.RunTest(t, path, func(t *testing.T, d *datadriven.TestData) string {
			if d.Cmd == "define" {
				set = define(t, d.Input)
				return ""
			}
			if d.Cmd == "revise" {
				revised = define(t, d.Input)
				return ""
			}
			p := newPlayer(t, set)
			p.revised = revised
			for line := range strings.Lines(d.Input) {
				p.play(strings.TrimSpace(line))
			}
			return p.out.String()
		})
	})
}

func define(t testing.TB, text string) *machine.Set {
	t.Helper()
	set, findings := machine.Parse(machine.File{Name: "test.yaml", Data: []byte(text)})
	check(t, findings.Err())
	return set
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

const root = "root"

type player struct {
	*world.World
	t       *testing.T
	revised *machine.Set
	out     strings.Builder
	began   schemas.Time
	holding bool
	summons []*schemas.Summon // every one so far
	names   map[string]string // for what is a hash: child runs and keys
	counts  map[string]int
}

func newPlayer(t *testing.T, set *machine.Set) *player {
	p := &player{World: world.New(set.Callee), t: t, names: map[string]string{root: root}, counts: map[string]int{}}
	p.began, p.OnCommit = p.Now, p.printRevision
	return p
}

func (p *player) play(line string) {
	fmt.Fprintf(&p.out, "> %s\n", line)
	if err := p.do(parseCommand(p.t, line)); err != nil {
		p.printf("no: %v", err)
	}
	if !p.holding {
		p.Flush()
	}
}

func (p *player) do(c command) error {
	run := root
	for id, name := range p.names {
		if name == c.options["run"] {
			run = id
		}
	}
	switch c.verb {
	case "start":
		return p.Apply(run, reducer.Start{Machine: c.arg(0), Input: p.value(c.arg(1)), Thread: c.options["thread"], Submitter: c.options["submitter"], Fields: p.offers(c)})
	case "answer":
		m := reducer.Answer{Fields: p.offers(c), Stamp: p.Now.Add(-p.duration(c.options["ago"])), Visit: int(p.number(c, "visit"))}
		m.BySubmitter = c.has("submitter")
		if seq := p.number(c, "seq"); seq != 0 {
			m.Place = stored.Place{Stream: p.began, Seq: uint64(seq)}
		}
		return p.Apply(run, m)
	case "reply", "suspend", "fail", "claim", "alive", "release":
		s := *p.summon(c.arg(0))
		s.Agent = cmp.Or(c.options["as"], s.Agent)
		write := p.write(c)
		if c.has("seen") {
			write.Seen = s.Scope.Seq
		}
		return p.Write(&s, write)
	case "inspect":
		p.printSummon(p.summon(c.arg(0)))
	case "wait":
		return p.Wait(p.duration(c.arg(0)))
	case "skip":
		p.Now = p.Now.Add(p.duration(c.arg(0)))
	case "wake":
		return p.Wake()
	case "hold", "flush":
		p.holding = c.verb == "hold"
	case "deliver":
		n, err := strconv.Atoi(c.arg(0))
		check(p.t, err)
		post := p.Posts[n-1]
		p.Posts = slices.Delete(p.Posts, n-1, n)
		p.Deliver(post)
	case "lose":
		p.Summons, p.Posts = nil, nil
	case "resend":
		for _, id := range p.Runs() {
			check(p.t, p.Resend(id))
		}
		for _, s := range p.Summons {
			p.printf("queued: %s #%d %s", s.Agent, p.numberOf(s.Run, s.Token), p.show(s.Input))
		}
	case "plant":
		return p.plant(c)
	case "tick":
		return p.Apply(run, reducer.Tick{})
	case "cancel":
		m := reducer.Cancel{Asked: !c.has("doomed")}
		if c.has("leave") {
			m.Fate = stored.FateLeave
		}
		return p.Apply(run, m)
	case "retry":
		return p.Apply(run, reducer.Retry{Fields: p.offers(c), Undo: c.has("undo")})
	case "migrate":
		return p.Migrate(run, p.revised.Callee, c.fields)
	case "fork":
		from, err := p.Record(run)
		check(p.t, err)
		p.names[c.arg(0)] = c.arg(0)
		return p.Fork(c.arg(0), from, p.offers(c))
	case "show":
		p.printRun(run)
	default:
		p.t.Fatalf("there is no command %q", c.verb)
	}
	return nil
}

func (p *player) write(c command) protocol.Write {
	w := protocol.Write{Holder: c.options["holder"], Structured: c.has("structured"), Usage: schemas.Usage{
		Requests: int64(p.number(c, "requests")), OutputTokens: int64(p.number(c, "tokens")), Cost: p.number(c, "cost"),
	}}
	switch c.verb {
	case "fail":
		w.Error = &schemas.Error{Kind: schemas.Kind(c.options["kind"]), Message: c.arg(1), Final: c.has("final")}
	case "suspend":
		w.TookMS = p.duration(c.options["took"]).Milliseconds()
		if c.has("saved") {
			w.Data = new(p.value(c.options["saved"]))
		}
		for _, id := range slices.Sorted(maps.Keys(c.fields)) {
			w.Needs = append(w.Needs, p.need(strings.TrimSuffix(id, ":"), c.fields[id]))
		}
	case "reply":
		w.Output = new(p.value(c.arg(1)))
		if c.has("data") {
			w.Data = &schemas.Value{Inline: parseJSON(p.t, c.options["data"])}
		}
		fields := map[string]schemas.Value{}
		for name, offer := range p.offers(c) {
			fields[name] = offer.Value
		}
		if c.has("assign") {
			w.Assign = fields
		} else {
			w.Set = fields
		}
	default:
		w.Op, w.Again, w.Redelivered = protocol.Op(c.verb), c.has("lost"), c.has("lost")
		w.Gated = !c.has("old")
	}
	return w
}

// need reads one whose input and arguments are plain JSON, and whose schema is too.
func (p *player) need(id, text string) schemas.Need {
	keys, need := parseJSON(p.t, text).(map[string]any), schemas.Need{ID: id}
	input, arguments := keys["input"], keys["arguments"]
	delete(keys, "input")
	delete(keys, "arguments")
	if keys["schema"] != nil {
		keys["schema"] = schemas.JSON(keys["schema"])
	}
	check(p.t, json.Unmarshal([]byte(schemas.JSON(keys)), &need))
	need.Input.Inline, need.Arguments.Inline = input, arguments
	return need
}

func (p *player) plant(c command) error {
	record, err := p.Record(root)
	if errors.Is(err, reducer.ErrNoRun) {
		record = &stored.Record{V: stored.Format, ID: root, Machine: c.arg(0), State: c.arg(1)}
	}
	if record.Context == nil {
		record.Context = map[string]schemas.Value{}
	}
	for name, offer := range p.offers(c) {
		record.Context[name] = offer.Value
	}
	return p.Put(record)
}

// value uploads long text, as clients and workers do.
func (p *player) value(text string) schemas.Value {
	if len(text) > 64<<10 {
		return schemas.Value{Ref: new(p.Upload(root, []byte(text), schemas.FormatText))}
	}
	return schemas.Value{Inline: text}
}

func (p *player) offers(c command) map[string]reducer.Offer {
	offers := map[string]reducer.Offer{}
	for name, text := range c.fields {
		for hash, known := range p.names { // a question is known as ask1, ask2 and so on
			if strings.ReplaceAll(known, ".", "") == strings.TrimSuffix(name, ":") && spec.IsQuestion(hash) {
				name = hash + name[len(known)-1:]
			}
		}
		if name, typed := strings.CutSuffix(name, ":"); typed {
			offers[name] = reducer.Offer{Value: schemas.Value{Inline: parseJSON(p.t, text)}}
		} else {
			offers[name] = reducer.Offer{Value: p.value(text), Text: true}
		}
	}
	return offers
}

func (p *player) summon(call string) *schemas.Summon {
	if n, err := strconv.Atoi(strings.TrimPrefix(call, "#")); err == nil && n <= len(p.summons) {
		return p.summons[n-1]
	}
	i := slices.IndexFunc(p.Summons, func(s *schemas.Summon) bool { return s.Agent == call })
	if i < 0 {
		p.t.Fatalf("no summon is open for %s after:\n%s", call, &p.out)
	}
	return p.Summons[i]
}

func (p *player) duration(text string) time.Duration {
	d, err := time.ParseDuration(cmp.Or(text, "0"))
	check(p.t, err)
	return d
}

func (p *player) number(c command, option string) float64 {
	n, err := strconv.ParseFloat(cmp.Or(c.options[option], "0"), 64)
	check(p.t, err)
	return n
}
