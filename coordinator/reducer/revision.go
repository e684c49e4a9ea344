package reducer

import (
	"errors"
	"fmt"
	"time"

	"github.com/stagebell/stagebell/machine"
	"github.com/stagebell/stagebell/schemas"
)

// Env is what a run stands on.
type Env struct {
	Machine *machine.Machine
	// Lookup returns what a name stood for when the run started, or nil for an agent with no entry.
	Lookup func(name string) *machine.Callee
	// Load reads values under the run's root.
	Load schemas.Loader
	// Lease is how long a cancelled worker may go on without knowing.
	Lease time.Duration
	// Spend, if set, hears of costly work before it is done: about a unit for each nanosecond of an
	// expression, and each byte that is loaded. It may block. Its error voids the revision, as Load's does.
	Spend func(units int64) error
}

// Revision folds messages into a record, which it changes in place.
type Revision struct {
	*run
	events  []schemas.Event
	changed bool
	// sent is the number of the last attempt that was committed. Later ones have not left yet.
	sent  int
	edges int // fired since the last message
	// trace is that of the result that is being applied.
	trace *schemas.Trace
	// halted holds the children that a retry may take on, by what they were started with.
	halted map[string]schemas.Call
	// pinned names the fields that an operator has just set, until the run enters another state.
	pinned []string
}

// run is a record with the means to read it.
type run struct {
	*schemas.Record
	env    Env
	now    schemas.Time
	values store
}

// Open begins the next revision of a record. For a run that does not exist yet, the record has only
// its ID, Machine and Catalog.
func Open(env Env, record *schemas.Record) *Revision {
	if record.Input == (schemas.Value{}) { // another program may leave it out
		record.Input.Inline = ""
	}
	if record.Ending == "" { // else the revision that a fork would take is yet to come
		record.Visit.Before = nil
	}
	return &Revision{run: newRun(env, record), sent: record.Attempts}
}

func newRun(env Env, record *schemas.Record) *run {
	return &run{Record: record, env: env, now: record.Updated, values: store{stored: env.Load, meter: env.Spend}}
}

// Message is something that happens to a run.
type Message interface{ apply(*Revision) error }

// Refusals that callers tell apart. Any other says in words why the message was not taken.
var (
	ErrNoRun  = errors.New("no such run")
	ErrClosed = errors.New("the call is closed")
	ErrTaken  = errors.New("another worker holds the call")
)

// Apply takes one message, and moves the run until it parks or ends. An error is a refusal: the
// message has changed nothing but the history. A repeat of a message that was taken is no error.
func (r *Revision) Apply(now schemas.Time, m Message) error {
	r.now = max(r.now, now)
	refusal := m.apply(r)
	if r.exists() {
		r.advance()
	}
	return refusal
}

func (r *run) exists() bool { return r.V != 0 }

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
func (r *Revision) Close() (Changes, error) {
	if r.values.fault != nil || !r.changed {
		return Changes{}, r.values.fault
	}
	r.V, r.Updated, r.Events = schemas.StoreFormat, r.now, schemas.Log{}
	for i := range r.events {
		r.values.push(&r.Events, eventTailBytes, schemas.Pack(&r.events[i]))
	}
	packed := schemas.Pack(r.Record)
	if len(packed) > spillBytes {
		for name, v := range r.Context {
			r.Context[name] = r.values.shrink(v, r.env.Machine.Field(name))
		}
		for name, v := range r.Visit.Before {
			r.Visit.Before[name] = r.values.shrink(v, r.env.Machine.Field(name))
		}
		packed = schemas.Pack(r.Record)
	}
	if len(packed) > schemas.MaxMessageBytes || len(packed) > maxRecordBytes && r.Ending == "" {
		return Changes{}, ErrTooLarge
	}
	return Changes{Record: packed, Values: r.values.fresh, Events: r.events}, nil
}

// note adds an event to the history.
func (r *Revision) note(e schemas.Event) {
	if r.Seq++; r.events == nil {
		r.events = make([]schemas.Event, 0, 3) // a usual step: written, entered, delegate
	}
	e.State, e.Time, e.Seq = r.State, r.now, r.Seq
	r.events, r.changed = append(r.events, e), true
}

func (r *run) state() *machine.State { return r.env.Machine.State(r.State) }

func (r *run) live() bool { return r.Ending == "" && !r.Status.Ended() }

func errorOf(kind schemas.Kind, format string, args ...any) *schemas.Error {
	return &schemas.Error{Kind: kind, Message: schemas.Cut(fmt.Sprintf(format, args...), schemas.MaxErrorBytes)}
}

// asError gives a cause its kind. No cause is no error.
func asError(kind schemas.Kind, cause error) *schemas.Error {
	if cause == nil {
		return nil
	}
	return errorOf(kind, "%v", cause)
}
