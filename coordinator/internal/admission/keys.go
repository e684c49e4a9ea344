package admission

import (
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/stagebell/stagebell/coordinator/internal/live"
	"github.com/stagebell/stagebell/internal/compiled"
	"github.com/stagebell/stagebell/internal/engine"
	"github.com/stagebell/stagebell/internal/engine/reducer"
	"github.com/stagebell/stagebell/internal/stored"
	"github.com/stagebell/stagebell/internal/task"
	"github.com/stagebell/stagebell/schemas"
)

// Keys decides when a queued run begins. Its lines are made from the records' heads, and from the steps that are
// about to commit: a run that is among a key's holders here, and not yet in its record, has a promise. It is safe
// for concurrent use.
type Keys struct {
	pauses *Pauses
	// policy returns that of a machine's newest revision, or nil.
	policy func(machine string) (*compiled.Concurrency, error)
	now    func() schemas.Time
	tend   func(run string, in engine.Input)

	mu       sync.Mutex
	open     bool // every live run is known
	opened   chan struct{}
	machines map[string]*machineKeys
	last     schemas.Time // the latest arrival
	// The table calls with its own lock held, so posts wait here.
	posts  []reducer.Post
	posted chan struct{}
}

type machineKeys struct {
	name string
	// followed is the rule by which all its lines were last looked at.
	rule, followed rule
	keys           map[uint64]*key
	// coming has the starts that the inbox has acknowledged, and whose keys are not known yet. Whatever arrived
	// after the first of them is blocked.
	coming  members
	blocked []blocked
}

// rule is what a machine's lines go by. Until it is known, nothing is granted.
type rule struct {
	max    int
	busy   compiled.Busy
	paused bool
}

type blocked struct {
	stored.Arrival
	then func()
}

// key is one line.
type key struct {
	live.Line
	stands   [stored.Returned]members // by stand, from Queued on
	replaced int
	blocked  stored.Arrival
}

func (k *key) at(stand stored.Stand) *members { return &k.stands[stand-1] }

func (k *key) size() (n int) {
	for _, ms := range k.stands {
		n += len(ms)
	}
	return n
}

// find returns where a member is listed, or Outside.
func (k *key) find(m member) (stored.Stand, int) {
	for i, ms := range k.stands {
		if j, found := ms.find(m); found {
			return stored.Stand(i + 1), j
		}
	}
	return stored.Outside, 0
}

// move lists a member elsewhere.
func (k *key) move(m member, to stored.Stand) {
	switch from, i := k.find(m); {
	case from == to:
	case from == stored.Outside:
		k.at(to).add(m.place())
	case to != stored.Outside:
		k.at(to).add(k.at(from).cut(i))
	default:
		if p := k.at(from).cut(i); p.Replaced {
			p.Replaced = false
			k.replaced--
		}
	}
}

func (ks *Keys) machine(name string) *machineKeys {
	m := ks.machines[name]
	if m == nil {
		m = &machineKeys{name: strings.Clone(name), keys: map[uint64]*key{}}
		ks.machines[m.name] = m
	}
	return m
}

func (m *machineKeys) key(digest uint64) *key {
	k := m.keys[digest]
	if k == nil {
		k = &key{Line: live.Line{Machine: m.name, Digest: digest}}
		m.keys[digest] = k
	}
	return k
}

// Moved takes a change of a run's ticket, once it is in the bucket.
func (ks *Keys) Moved(p *live.Place, machine string, to stored.Ticket) {
	ks.mu.Lock()
	defer ks.mu.Unlock()
	if from := p.Ticket(); from.Stand != stored.Outside && (*p.Line != live.Line{Machine: machine, Digest: to.Digest} || from.Arrival != to.Arrival) {
		ks.leave(ks.machine(p.Line.Machine), p.Run, from)
	}
	if to == (stored.Ticket{}) {
		p.Line = nil
		return
	}
	ks.last = max(ks.last, to.Arrival.Time)
	m := ks.machine(machine)
	k, who := m.key(to.Digest), member{to.Arrival, p.Run}
	listed := to.Stand
	if at, i := k.find(who); ks.open && at == stored.Holds && (listed == stored.Queued || listed == stored.Returned) &&
		(*k.at(at))[i].Stand != stored.Holds { // it was promised its place while this revision was on its way
		listed = stored.Holds
	}
	k.move(who, listed)
	p.Line, p.Arrival, p.Stand = &k.Line, to.Arrival, to.Stand
	if at, i := k.find(who); at != stored.Outside { // the row's place takes over from any that was made for it
		p.Replaced, (*k.at(at))[i] = (*k.at(at))[i].Replaced, p
	}
	ks.pump(m, k, "")
}

// Drop takes back a ticket that [Keys.Ask] was given, unless the run's newest revision still needs it.
func (ks *Keys) Drop(machine, run string, asked, newest stored.Ticket) {
	same := asked.Digest == newest.Digest && asked.Arrival == newest.Arrival
	if same && newest.Stand != stored.Lent && newest.Stand != stored.Outside {
		return
	}
	ks.mu.Lock()
	defer ks.mu.Unlock()
	if m := ks.machine(machine); same && newest.Stand == stored.Lent { // it has lent its place again within the step
		k := m.key(asked.Digest)
		k.move(member{Arrival: asked.Arrival, run: run}, stored.Lent)
		ks.pump(m, k, "")
	} else {
		ks.leave(m, run, asked)
	}
}

func (ks *Keys) leave(m *machineKeys, run string, t stored.Ticket) {
	if k := m.keys[t.Digest]; k != nil {
		k.move(member{Arrival: t.Arrival, run: run}, stored.Outside)
		ks.pump(m, k, "")
	}
}

// ErrUndecided asks for a step to be taken again: it is not yet known whether its key is free.
var ErrUndecided = errors.New("the coordinator does not yet know every run that may have the key")

// Ask puts a run in its line, if it is not there, and reports whether it has its place. It fills in the arrival
// of one that is new, unless the inbox has. It fails with an [reducer.Refusal] if the machine rejects such a run.
func (ks *Keys) Ask(machine, run string, t *stored.Ticket, arrival stored.Arrival) (granted bool, err error) {
	rule, err := ks.ruleOf(machine)
	if err != nil {
		return false, err
	}
	ks.mu.Lock()
	defer ks.mu.Unlock()
	joins := t.Arrival.IsZero()
	if joins && arrival.IsZero() {
		ks.last = max(ks.now(), ks.last) + 1
		arrival.Time = ks.last
	}
	if joins {
		t.Arrival = arrival
	}
	if joins && rule.busy == compiled.BusyReject && t.Digest != 0 && t.Stand == stored.Queued {
		if err := ks.reject(machine, run, *t, rule); err != nil {
			return false, err
		}
	}
	m := ks.machine(machine)
	m.rule = rule
	k, who := m.key(t.Digest), member{Arrival: t.Arrival, run: run}
	if at, _ := k.find(who); at != stored.Holds {
		k.move(who, t.Stand)
	}
	ks.pump(m, k, run)
	if joins {
		ks.arrived(m, who)
	}
	at, _ := k.find(who)
	return at == stored.Holds, nil
}

// reject gives up the lock while it waits to know all who came earlier.
func (ks *Keys) reject(machine, run string, t stored.Ticket, rule rule) error {
	const patience = time.Second
	known := ks.opened
	if m := ks.machine(machine); ks.open && m.blocks(t.Arrival) {
		known = make(chan struct{})
		m.block(t.Arrival, func() { close(known) })
	}
	ks.mu.Unlock()
	timer := time.NewTimer(patience)
	select {
	case <-known:
	case <-timer.C:
	}
	timer.Stop()
	ks.mu.Lock()
	m := ks.machine(machine)
	if !ks.open || m.blocks(t.Arrival) {
		return ErrUndecided
	}
	k := m.keys[t.Digest]
	if k == nil {
		return nil
	}
	others := k.size() - len(*k.at(stored.Lent))
	if at, _ := k.find(member{Arrival: t.Arrival, run: run}); at != stored.Outside || others < rule.max {
		return nil
	}
	return reducer.Refusal{Cause: fmt.Errorf("%s is busy: its policy.concurrency allows %d at a time with this key, and rejects more", machine, rule.max)}
}

func (ks *Keys) ruleOf(machine string) (rule, error) {
	r := rule{max: math.MaxInt, paused: ks.pauses.Has(machine)}
	policy, err := ks.policy(machine)
	if policy != nil {
		r.max, r.busy = policy.Max, policy.Busy
	}
	return r, err
}

// pump promises a key's free places, and tells whoever gets one, unless that is the asker.
func (ks *Keys) pump(m *machineKeys, k *key, asker string) {
	if k.size() == 0 && m.keys[k.Digest] == k {
		delete(m.keys, k.Digest)
	}
	if !ks.open || m.rule.max == 0 {
		return
	}
	most, holders := m.rule.max, k.at(stored.Holds)
	if k.Digest == 0 {
		most = math.MaxInt
	} else if m.rule.busy == compiled.BusyReplace {
		ks.replace(k, most)
	}
	// Another leader's last write, or a lower max, may have taken a place that was promised.
	for i := len(*holders) - 1; i >= 0 && len(*holders) > most; i-- {
		if h := (*holders)[i]; h.Stand == stored.Lent || h.Stand == stored.Returned {
			k.move(memberAt(h), stored.Returned)
		} else if h.Stand != stored.Holds {
			k.move(memberAt(h), stored.Queued)
		}
	}
	for len(*holders) < most {
		next := *k.at(stored.Returned)
		if len(next) == 0 {
			next = *k.at(stored.Queued)
			if len(next) == 0 || k.replaced > 0 || ks.pauses.Has(m.name) || ks.blocks(m, k, next[0].Arrival) {
				return
			}
		}
		first := memberAt(next[0])
		k.move(first, stored.Holds)
		if first.run != asker {
			ks.post(first.run, reducer.Tick{})
		}
	}
}

// replace has all but the newest cancelled. A run counts once it is in the bucket.
func (ks *Keys) replace(k *key, most int) {
	if k.size()-k.replaced <= most {
		return
	}
	var standing members
	for _, ms := range k.stands {
		for _, p := range ms {
			if p.Stand != stored.Outside && !p.Replaced {
				standing = append(standing, p)
			}
		}
	}
	slices.SortFunc(standing, func(a, b *live.Place) int { return compareMembers(a, memberAt(b)) })
	for _, old := range standing[:max(len(standing)-most, 0)] {
		old.Replaced = true
		k.replaced++
		ks.post(old.Run, reducer.Replace{Arrival: old.Arrival})
	}
}

func (ks *Keys) post(run string, m reducer.Message) {
	ks.posts = append(ks.posts, reducer.Post{Run: run, Message: m})
	task.Signal(ks.posted)
}

func (ks *Keys) run(tasks *task.Group) {
	for {
		select {
		case <-ks.posted:
		case <-tasks.Done():
			return
		}
		ks.mu.Lock()
		posts := ks.posts
		ks.posts = nil
		ks.mu.Unlock()
		for _, p := range posts {
			ks.tend(p.Run, engine.Input{Message: p.Message})
		}
	}
}

// Open says that every live run is known, and every start that the inbox had when the term began.
func (ks *Keys) Open() error {
	ks.mu.Lock()
	ks.open = true
	close(ks.opened)
	for _, m := range ks.machines {
		m.followed = rule{}
	}
	ks.mu.Unlock()
	return ks.Follow()
}

// Follow has a changed policy or pause take effect.
func (ks *Keys) Follow() (failure error) {
	ks.mu.Lock()
	maps.DeleteFunc(ks.machines, func(_ string, m *machineKeys) bool { return len(m.keys)+len(m.coming)+len(m.blocked) == 0 })
	var names []string
	for name, m := range ks.machines {
		if len(m.keys) > 0 {
			names = append(names, name)
		}
	}
	ks.mu.Unlock()
	for _, name := range names {
		rule, err := ks.ruleOf(name)
		ks.mu.Lock()
		if m := ks.machine(name); err == nil && (m.rule != rule || m.followed != rule) {
			m.rule, m.followed = rule, rule
			for _, k := range m.keys {
				ks.pump(m, k, "")
			}
		}
		ks.mu.Unlock()
		failure = errors.Join(failure, err)
	}
	return failure
}

// Holders names some of the runs that have a key.
func (ks *Keys) Holders(machine string, digest uint64) (runs []string) {
	const named = 5
	ks.mu.Lock()
	defer ks.mu.Unlock()
	if k := ks.machine(machine).keys[digest]; k != nil && digest != 0 {
		for _, h := range *k.at(stored.Holds) {
			if len(runs) == named {
				break
			} else if h.Stand == stored.Holds {
				runs = append(runs, h.Run)
			}
		}
	}
	return runs
}
