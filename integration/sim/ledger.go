package sim

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/stagebell/stagebell/internal/stored"
	"github.com/stagebell/stagebell/internal/streams"
	"github.com/stagebell/stagebell/internal/testkit/inmemory"
	"github.com/stagebell/stagebell/schemas"
)

// The promises.
const (
	once       = "each start, call and answer takes effect once"
	durable    = "what is acknowledged or sent on is stored"
	declared   = "only declared edges are taken"
	owners     = "only a field's owner writes it"
	ends       = "every run ends or waits for something real"
	punctual   = "every timer fires"
	reverse    = "compensations run in reverse, for what succeeded or is unknown"
	family     = "no child outlives its parent"
	halted     = "a cancelled tree begins nothing but to undo"
	spared     = "a held run undoes nothing, and stays held only for a retry"
	unwanted   = "what is not to be undone is left, and listed"
	remembered = "a fork remembers what its source did before that visit"
	asking     = "a suspended call goes on once its needs are met, with just what has come of them"
	noRedo     = "a retry redoes no finished call"
	onTime     = "an answer stamped before a deadline beats it"
	sameKey    = "a call keeps its input and its key, which no other has"
	inTurn     = "a key has at most its max of runs, in their order, and a pause holds"
	slow       = "a slow worker keeps its call"
	apart      = "what kills its workers fails alone"
	budgets    = "spending is counted once, and a budget ends the run"
	intact     = "a record is whole and at rest"
	seated     = "a leader whose lease has run out dispatches nothing"
	posted     = "a message in the inbox takes effect or is refused"
	announced  = "the outbox has every ending and emitted event, in order"
	ticked     = "a schedule starts one run for a tick"
	gone       = "a purged tree stays gone"
	erased     = "nothing is left of a tree once its purge has been waited for"
	shelved    = "the archive has all that leaves the bucket, and the bucket all that is live"
	readable   = "a run reads the same wherever it is"
	followed   = "a follower gets each event once and in order, and ends with each call's text"
	listed     = "a listing has every change that was stored before it was asked for"
	unindexed  = "live runs move while the index is being built"
	restorable = "a backup restores to a state that the mesh was in, and goes on from there"
)

func must(holds bool, promise, format string, args ...any) {
	if !holds {
		panic(violation{promise, fmt.Sprintf(format, args...), format})
	}
}

func sound(err error) {
	if err != nil {
		panic(violation{intact, err.Error(), "an error"})
	}
}

// ledger keeps its own account of every run, from what was sent and from the events that were
// committed, and holds each record to it.
type ledger struct {
	mesh     *mesh
	accounts map[string]*account   // the last with each id
	lives    map[string][]*account // all with each id
	order    []*account
	keys     map[string]string          // the call that has each key, and the key of each call
	values   map[string]streams.Message // by subject

	starts     map[string]*start  // by input
	forks      map[string]*repair // by id
	answers    []*answer
	questions  map[string]bool    // the fields of suspended calls
	letters    map[string]*letter // that have been sent, by name
	inbox      []*letter          // that have been stored
	purgeAsked map[string]bool
	// cancelAsked has the ids that a cancel was sent for, which may reach a later life, and whether any was with no undo.
	cancelAsked map[string]bool
	shelf       shelf

	paused map[string]bool

	clockMoved, clockWentBack bool
	// leaderHeld is until when a leader has been kept from hearing its workers.
	leaderHeld time.Time
	// rebuiltAt is when the coordinators can first read the archive, if they have lost their indexes.
	rebuiltAt time.Time
}

func newLedger(m *mesh) ledger {
	return ledger{
		mesh: m, accounts: map[string]*account{}, lives: map[string][]*account{}, keys: map[string]string{},
		values: map[string]streams.Message{},
		starts: map[string]*start{}, forks: map[string]*repair{}, letters: map[string]*letter{}, purgeAsked: map[string]bool{},
		questions: map[string]bool{}, cancelAsked: map[string]bool{}, shelf: shelf{entries: map[uint64][]*entry{}},
	}
}

// account is one life of a run.
type account struct {
	failures int // of items and undos

	id string
	position
	// record is its last revision, place where the bucket has that, and due what its head says.
	record *stored.Record
	place  uint64
	due    schemas.Time
	// past has every revision, and events every event.
	past   []milestone
	events []schemas.Event

	start    *start // or nil, for a child or a fork
	parent   *account
	name     string // is the same for all children that are attempts at one call
	undoes   bool   // it is a compensation
	children []*account
	seq      int
	ended    bool
	outcome  *schemas.Event // its last ending
	spent    int64          // by its workers, and those of its descendants
	counted  int64          // of that, in its record

	attempts map[string]*attempt // by token
	calls    []*call             // that are open
	halted   map[int]*account    // the children that the visit's calls had when they failed or were cut off
	saga     []step
	clock    int // orders the saga
	undone   int
	stuck    []step    // whose compensation failed
	troubled time.Time // when a write of its workers was last dropped or delayed

	fate

	// unbegun means that it has been queued since it was last started or repaired, so nothing of its state has run.
	unbegun bool
	// forkWaits means that it is a fork which has been unbegun all along.
	forkWaits  bool
	stays      []*stay
	lastWriter *inmemory.Conn

	inboxRead uint64 // as of the revision before
	hasAsked  bool
	parks     []park
	notes     []*note
	retry     *repair // that an operator has asked for
	// doomed means that an operator has sent a cancel, and cancelled is when that was acknowledged.
	doomed, wasCancelled bool
	cancelled            schemas.Time
	swept                bool // it has been cancelled for being left over
	purged               bool
	// marked is the place of a root's purge, which retention has made if it has expired.
	marked  uint64
	expired bool
	erased  time.Time // when an operator was last told so
	revived bool      // it has gone on after an end
}

// milestone is one revision of a run.
type milestone struct {
	*stored.Record
	place uint64
	at    time.Time
}

func (a *account) root() *account {
	for a.parent != nil {
		a = a.parent
	}
	return a
}

// under reports whether a run has an id, or an ancestor with it.
func (a *account) under(id string) bool { return a.id == id || a.parent != nil && a.parent.under(id) }

// background reports whether a run is one of those that never cease to come.
func (a *account) background() bool { return a.chart.scheduled }

func (l *ledger) reach(feature string) { l.mesh.reach(feature) }

func (l *ledger) charts(record *stored.Record) map[string]*chart {
	must(record.Catalog == 1 || record.Catalog == 2, intact, "a run is on catalog %d", record.Catalog)
	return l.mesh.program.catalogs[record.Catalog-1].charts
}

// revision is a commit. Its account has the record.
type revision struct {
	*ledger
	*account
	writer *inmemory.Conn
}

func (l *ledger) audit(n *inmemory.Note, record *stored.Record, events []schemas.Event) revision {
	l.reach("commits")
	r := revision{l, l.open(record, events, n.Conn), n.Conn}
	must(!r.root().purged, gone, "a run is written after its purge")
	r.record, r.place = record, n.Seq
	r.past, r.events = append(r.past, milestone{record, n.Seq, time.Now()}), append(r.events, events...)
	taken := 0
	for i := range events {
		e := &events[i]
		r.seq++
		must(e.Seq == r.seq, intact, "an event is out of sequence")
		must(!r.ended || e.Type == schemas.EventRepaired || r.held && e.By == string(schemas.FromEvent), once, "a run moves after its end")
		r.follow(e)
		if e.Type == schemas.EventWritten {
			taken++
		}
		if e.Type == schemas.EventErrored && (e.Undoes != "" || e.Label != "") {
			r.failures++
		}
	}
	must(record.Failures.Count >= r.failures, intact, "the record lacks a failed item or undo")
	if taken > 1 {
		l.reach("inputs folded")
	}
	for _, c := range r.calls {
		c.last.left = c.last.left || c.last.open
	}
	must(record.Seq == r.seq, intact, "a revision has overwritten a later one")
	r.unbegun = standOf(record) == stored.Queued || r.unbegun && record.Ending != "" && !slices.ContainsFunc(events, begins)
	r.forkWaits = r.forkWaits && r.unbegun
	must((record.State == r.stateName() || r.state == nil && r.unbegun) && record.Path.Count == r.number, declared, "the record is not where its events have led")
	must(record.Status.Ended() == r.ended, intact, "the record's status does not match its events")
	must(r.ended || r.parent == nil || !r.parent.ended, family, "a child is at work after its parent's end")
	if !r.unbegun || r.state == nil {
		r.checkFields()
	}
	r.checkFate()
	must(record.Usage.Tokens() >= r.counted, budgets, "the record forgets what was spent")
	r.counted = record.Usage.Tokens()
	must(r.counted <= r.spent, budgets, "the record counts %d tokens, and %d were spent", r.counted, r.spent)
	must(record.Ending != "" || !r.overBudget(), budgets, "the run goes on beyond its budget")
	r.inboxRead, r.wasCancelled = record.Inbox.Seq, r.wasCancelled || record.Ending == schemas.StatusCancelled
	return r
}

// begins reports whether an event can only be of a run that has had its place, and ends in the same step.
func begins(e schemas.Event) bool {
	return e.Type == schemas.EventEntered || e.Type == schemas.EventErrored || e.Type == schemas.EventFailed
}

func (l *ledger) open(record *stored.Record, events []schemas.Event, writer *inmemory.Conn) *account {
	a := l.accounts[record.ID]
	if a != nil && a.record.Life == record.Life {
		return a
	}
	if a != nil {
		must(a.purged, once, "a run begins again that has not been purged")
		must(!slices.ContainsFunc(l.lives[a.id], func(old *account) bool { return old.record.Life == record.Life }), gone, "a purged run is back")
		l.reach("id used again")
	}
	a = &account{id: record.ID, name: fmt.Sprint(record.ID, ".", len(l.lives[record.ID])), attempts: map[string]*attempt{}, record: record}
	a.chart = l.charts(record)[record.Machine]
	if !a.chart.preset {
		a.items = firstItems
	}
	switch {
	case record.Parent != nil:
		l.called(a, record, writer)
	case l.forks[a.id] != nil:
		l.forked(a, record, events)
	default:
		l.started(a, record)
	}
	l.accounts[a.id], l.lives[a.id], l.order = a, append(l.lives[a.id], a), append(l.order, a)
	return a
}

// called opens the account of a child.
func (l *ledger) called(a *account, record *stored.Record, writer *inmemory.Conn) {
	parent, t := l.find(record.Parent.Run, record.Parent.Token)
	must(t != nil && t.child == a.id && t.call.callee == record.Machine, family, "a child starts that nobody called")
	must(record.Life == parent.record.Life, intact, "a child has another life than its parent")
	a.parent, a.name, a.undoes, parent.children = parent, t.call.name, t.call.forUndo(), append(parent.children, a)
	l.reach("child")
	if parent.parent != nil {
		l.reach("grandchild")
	}
	if writer != t.opener {
		l.reach("post lost with its leader")
	}
	if record.State == "" || record.Ending != "" && record.Input.Inline == "" && record.Path.Count == 0 { // its cancellation has overtaken its start
		a.items = nil
		return
	}
	a.runInput, _ = revision{ledger: l, account: a}.load(record.Input).(string)
	must(cmp.Or(t.call.input, a.runInput) == a.runInput, sameKey, "a child is given %.40q for %.40q", a.runInput, t.call.input)
}

func (a *account) overBudget() bool { return a.chart.budget > 0 && a.counted > a.chart.budget }

func (a *account) spend(tokens int64) {
	for ; a != nil; a = a.parent {
		a.spent += tokens
	}
}

func (r revision) follow(e *schemas.Event) {
	switch e.Type {
	case schemas.EventEntered:
		r.cut()
		r.enter(e)
	case schemas.EventDelegate:
		r.delegate(e)
	case schemas.EventWritten, schemas.EventDecided, schemas.EventRefused:
		if e.Call != "" {
			r.returned(e)
		} else if e.By != "" {
			r.answered(e)
		}
	case schemas.EventRetrying, schemas.EventErrored:
		r.reach("error " + string(e.Error.Kind))
		if e.Agent != "" {
			r.attemptFailed(e)
		} else {
			r.cut()
			r.raised = e.Error.Kind
		}
	case schemas.EventStopped:
		r.stopped(e)
	case schemas.EventWaiting:
		if e.Call != "" {
			r.suspend(e)
		} else if slices.Contains(e.Fields, "ok") && r.asked == 0 {
			r.asked, r.hasAsked = e.Time, true
		}
	case emitted:
		r.exits++
	case schemas.EventRepaired:
		r.repaired(e)
	case schemas.EventCompensating:
		r.cut()
		r.compensating(e)
	case schemas.EventCompleted, schemas.EventFailed, schemas.EventCancelled:
		r.end(e)
	}
}

func (r revision) end(e *schemas.Event) {
	r.cut()
	r.ended, r.outcome = true, e
	r.reach(string(e.Type))
	if e.Error != nil {
		r.reach("error " + string(e.Error.Kind))
	}
	must(!slices.ContainsFunc(r.children, atWork), family, "a run ends before its child")
	r.sealFate(e)
	if e.Type == schemas.EventCompleted {
		must(r.state.kind == terminal && !r.state.fails && !r.entering, declared, "a run completes in %s", r.state.name)
		must(r.undone == 0, reverse, "a run completes with steps undone")
		r.saga = nil
		return
	}
	if e.Type == schemas.EventCancelled && r.parent != nil && !r.doomed {
		wanted := func(c *call) bool { return c.last.open && c.last.child == r.id }
		must(!slices.ContainsFunc(r.parent.calls, wanted) || r.parent.mayBeEnding(), once, "a child is cancelled that its parent still wants")
	}
	r.checkUnwound(e)
}

// mayBeEnding reports whether an ancestor is ending, whose cancellation has yet to come down.
func (a *account) mayBeEnding() bool {
	return a.parent != nil && !a.undoes && (a.parent.record.Ending != "" || a.parent.mayBeEnding())
}

// result is what a completed run gives its caller.
func (a *account) result() string {
	if a.chart.preset {
		return a.output
	}
	return "of " + a.id
}

func atWork(a *account) bool { return !a.ended }

// live yields the runs that have yet to end, and has the trace be about each.
func (l *ledger) live(yield func(*account) bool) {
	for _, a := range l.order {
		l.mesh.trace.about = a.id
		if !a.ended && !yield(a) {
			return
		}
	}
}

// checkQuiet holds in a mesh in which no message is on its way, and no worker is busy.
func (l *ledger) checkQuiet() {
	for a := range l.live {
		l.checkWaits(a, ends)
	}
}

func (l *ledger) checkWaits(a *account, promise string) {
	if l.waitsForPlace(a) {
		return
	}
	must(a.record.Status != schemas.StatusQueued, promise, "%s is queued, and could go on", short(a.id))
	waits := false
	for _, c := range a.calls {
		child := l.accounts[c.last.child]
		waits = waits || c.asks()
		if c.last.open {
			must(child != nil && !child.ended, promise, "%s waits for %s, which nobody works on", short(a.id), c.callee)
			waits = true
		}
	}
	// A run that is ending waits only for a compensation that is a machine, perhaps a child's.
	if a.record.Ending != "" {
		must(l.undoing(a), promise, "%s does not finish ending, and waits for %s", short(a.id), schemas.JSON(a.record.Stopping))
		return
	}
	waits = waits || a.expectsAnswer() || slices.ContainsFunc(a.children, atWork) || a.timer() != ""
	must(waits, promise, "%s waits in %s for nothing", short(a.id), a.state.name)
}

// timer names one that the run must have set.
func (a *account) timer() string {
	// These functions are called once the work may have been cut short, or an edge has opened, of which no event tells.
	leaving := slices.ContainsFunc(a.calls, func(c *call) bool {
		return c.asks() && (c.callee == condition || slices.Contains(hookNames[2:], c.callee))
	})
	due := func(c *call) bool {
		cut := leaving && !slices.ContainsFunc(a.record.Calls, func(kept stored.Call) bool { return kept.Callee == c.callee })
		behind := slices.ContainsFunc(a.children, func(old *account) bool { return old.name == c.name && !old.ended }) // it is undoing, and may ask
		return c.last.rests && !cut && !behind
	}
	switch {
	case a.record.Status == schemas.StatusQueued: // an attempt waits for the key too
		return ""
	case slices.ContainsFunc(a.calls, due):
		return "the next attempt at a call"
	case a.record.Ending != "":
		return ""
	case a.chart.timeout > 0:
		return "its policy.timeout"
	case !leaving && a.raised == "" && slices.ContainsFunc(a.state.edges, func(e edge) bool { return e.after > 0 }):
		return "a timed edge of " + a.state.name
	case slices.ContainsFunc(a.calls, func(c *call) bool { return c.last.open && c.last.timed }):
		return "the timeout of a child"
	}
	return ""
}

// checkTimers holds in a mesh in which no timer is set either.
func (l *ledger) checkTimers() {
	for a := range l.live {
		must(a.timer() == "", punctual, "%s has missed %s", short(a.id), a.timer())
	}
}

// nextDeadline is the earliest that a head gives, or 0.
func (l *ledger) nextDeadline() (next schemas.Time) {
	for a := range l.live {
		if a.due != 0 && (next == 0 || a.due < next) {
			next = a.due
		}
	}
	return next
}

// checkOver looks at a quiet mesh whose roots have all been cancelled.
func (l *ledger) checkOver() {
	for a := range l.live {
		must(l.undoing(a.root()), ends, "%s does not end when it is cancelled", short(a.id))
	}
}

// undoing reports whether a tree waits for a machine that compensates, which no cancel cuts short, to try a compensation again or have it answered,
// or for its key.
func (l *ledger) undoing(a *account) bool {
	return l.waitsForPlace(a) || slices.ContainsFunc(a.calls, func(c *call) bool { return c.forUndo() && (c.last.child != "" || c.last.rests || c.asks()) }) ||
		slices.ContainsFunc(a.children, func(child *account) bool { return !child.ended && l.undoing(child) })
}
