package reducer

import (
	"cmp"
	"errors"
	"fmt"
	"time"

	"github.com/stagebell/stagebell/internal/codec"
	"github.com/stagebell/stagebell/internal/compiled"
	"github.com/stagebell/stagebell/internal/refs"
	"github.com/stagebell/stagebell/internal/stored"
	"github.com/stagebell/stagebell/schemas"
)

// Env is what every run stands on.
type Env struct {
	// Lookup returns what a name stood for at a version of the catalog, or nil for an agent with no entry.
	Lookup func(name string, catalog uint64) (*compiled.Callee, error)
	// Values returns what reads the values of a record's tree.
	Values func(*stored.Record) refs.Loader
	// Chunks, if set, spares each step the decoding of a list's older items.
	Chunks *refs.Chunks
	// Lease is how long a cancelled worker may go on without knowing.
	Lease time.Duration
	// Spend, if set, hears of costly work before it is done: about a unit for each nanosecond of an
	// expression, and each byte that is loaded or made. It may block.
	Spend func(units int64) error
	// Paused, if set, reports whether a machine's new runs are to be queued.
	Paused func(machine string) bool
	// Recall, if set, takes back an attempt that still waits for its turn, and reports whether it did.
	Recall func(attempt int) bool
	// StepBytes bounds the values that one revision makes. Zero is [schemas.MaxStepBytes].
	StepBytes int64
}

// ErrNoMachine reports a record of a machine that its catalog lacks.
var ErrNoMachine = errors.New("no such machine")

// Fold takes messages into a record, which it changes in place, and so makes the record's next revision.
type Fold struct {
	*Run
	events  []schemas.Event
	changed bool
	ended   bool // when the revision began
	// sent is the number of the last attempt that was committed. Later ones have not left yet.
	sent  int
	edges int // fired since the last message
	// asked means that a call's questions have been announced since the run last came to rest.
	asked bool
	// trace is that of the result that is being applied.
	trace *schemas.Trace
	// halted holds the children that a retry may take on, by what they were started with.
	halted map[string]stored.Call
	// pinned names the fields that an operator has just set, until the run enters another state.
	pinned []string
}

// Run is a record with the means to read it. A failure of its [Env] voids all that is made of it.
type Run struct {
	*stored.Record
	env     Env
	machine *compiled.Machine
	now     schemas.Time
	values  store
}

// Read finds a record's machine. For a run that does not exist yet, the record is its [Seed].
func Read(env Env, record *stored.Record) (*Run, error) {
	own, err := env.Lookup(record.Machine, record.Catalog)
	if err != nil {
		return nil, err
	}
	if own == nil {
		return nil, fmt.Errorf("%w: %s", ErrNoMachine, codec.Cut(record.Machine, schemas.MaxNameLength))
	}
	values := store{stored: env.Values(record), chunks: env.Chunks, meter: env.Spend, room: cmp.Or(env.StepBytes, schemas.MaxStepBytes), small: record.Life != ""}
	return &Run{Record: record, env: env, machine: own.Runs(record.Outer), now: record.Updated, values: values}, nil
}

// Open begins the run's next revision.
func (r *Run) Open() *Fold {
	if r.Input == (schemas.Value{}) { // another program may leave it out
		r.Input.Inline = ""
	}
	r.Preview, r.Took = "", nil
	return &Fold{Run: r, sent: r.Attempts, ended: r.Status.Ended()}
}

// callee returns what a name stands for in this run, or nil.
func (r *Run) callee(name string) *compiled.Callee { return r.calleeAt(name, r.Catalog) }

func (r *Run) calleeAt(name string, catalog uint64) *compiled.Callee {
	callee, err := r.env.Lookup(name, catalog)
	r.values.fault = cmp.Or(r.values.fault, err)
	return callee
}

// Apply takes one message, and moves the run until it parks or ends.
func (r *Fold) Apply(now schemas.Time, m Message) Verdict {
	if r.Purging || !r.exists() && !makesRun(m) {
		return Verdict{NoRun, ErrNoRun}
	}
	r.now = max(r.now, now)
	existed, ended, catalog := r.exists(), r.Status.Ended(), r.Catalog
	verdict := m.apply(r)
	if !existed && r.exists() && r.Parent == nil {
		if err := r.findShareAndKey(m); err != nil {
			*r.Record, r.events, r.changed = *Seed(r.ID, m), nil, false
			return Refuse(err)
		}
	}
	if r.exists() && (!existed || ended) && !r.Status.Ended() {
		r.joinLine()
	} else if r.Catalog != catalog {
		r.adoptKey()
	}
	if verdict.Outcome == Taken {
		r.Took = append(r.Took, Uploads(m)...)
	}
	if !existed && r.Input.Ref != nil {
		r.Preview = r.clip(r.Input)
	}
	if r.exists() {
		r.advance()
	}
	return verdict
}

func (r *Run) exists() bool { return r.V != 0 }

// Changes is a finished revision. Store Values first, then commit Record.
type Changes struct {
	Record []byte // packed; nil if nothing has changed
	Values map[string][]byte
	Events []schemas.Event
}

const (
	// Past spillBytes, even small field values leave the record.
	spillBytes = 128 << 10
	// maxRecordBytes leaves a record that is too large the room to say so and end.
	maxRecordBytes = schemas.MaxMessageBytes - 100<<10
	eventTailBytes = 16 << 10
)

// ErrTooLarge reports a revision that cannot be stored. Open the last one again, and apply [Fail].
var ErrTooLarge = fmt.Errorf("the run's record would pass the limit of %d KiB: it has too many fields or open calls",
	maxRecordBytes>>10)

// Close ends the revision. After an error, the record and every answer from Apply are void.
func (r *Fold) Close() (Changes, error) {
	if r.values.fault != nil || !r.changed {
		return Changes{}, r.values.fault
	}
	r.V, r.Events = stored.Format, schemas.Log{}
	if !r.ended || len(r.events) > 0 { // else Updated stays the time at which the run ended
		r.Updated = r.now
	}
	for i := range r.events {
		r.values.push(&r.Events, eventTailBytes, packEvent(r.Record, &r.events[i]))
	}
	packed := codec.Pack(r.Record)
	if len(packed) > spillBytes {
		for name, v := range r.Context {
			r.Context[name] = r.values.shrink(v, r.machine.Field(name))
		}
		for name, v := range r.Visit.Before {
			r.Visit.Before[name] = r.values.shrink(v, r.machine.Field(name))
		}
		packed = codec.Pack(r.Record)
	}
	if len(packed) > schemas.MaxMessageBytes || len(packed) > maxRecordBytes && r.Ending == "" {
		return Changes{}, ErrTooLarge
	}
	return Changes{Record: packed, Values: r.values.fresh, Events: r.events}, nil
}

// state is nil before the first, and if another program has named one that the machine lacks. Such a run fails, but may
// still take events and undo its steps.
func (r *Run) state() *compiled.State { return r.machine.State(r.State) }

func (r *Run) live() bool { return r.Ending == "" && !r.Status.Ended() }

func errorOf(kind schemas.Kind, format string, args ...any) *schemas.Error {
	return &schemas.Error{Kind: kind, Message: codec.Abridge(fmt.Sprintf(format, args...), schemas.MaxErrorBytes)}
}

// asError gives a cause its kind. No cause is no error.
func asError(kind schemas.Kind, cause error) *schemas.Error {
	if cause == nil {
		return nil
	}
	return errorOf(kind, "%v", cause)
}
