package index

import (
	"cmp"
	"encoding/binary"

	"zombiezen.com/go/sqlite"

	"github.com/stagebell/stagebell/internal/engine/reducer"
	"github.com/stagebell/stagebell/internal/stored"
	"github.com/stagebell/stagebell/schemas"
)

// Run is what the index knows of one run.
type Run struct {
	ID      string
	Started schemas.Time
	Root    string // empty but for a child
	Thread  string
	// Expires is when retention purges it, or 0.
	Expires schemas.Time
	Stand
	Details

	born  uint64 // the sequence of its first revision, which is its row's key
	stand int64  // the id of its Stand
}

// Stand is what many runs have in common, and is stored once for them all. Most filters only pick among stands.
type Stand struct {
	Machine, State               string
	Status                       schemas.Status
	Asking, Child, Uncompensated bool
	// Held is set only for a root.
	Held bool
}

// Details is the part of a [Run] that nothing is sought by. Its keys are short, since every row has them.
type Details struct {
	// Seq is that of its newest revision. Pieces has, as varints of their differences, that of its first revision
	// in each segment after the one in which it began.
	Seq     uint64         `json:"s"`
	Pieces  []byte         `json:"p,omitempty"`
	Life    string         `json:"l,omitempty"`
	Catalog uint64         `json:"c,omitempty"`
	Updated schemas.Time   `json:"t,omitempty"`
	Parent  string         `json:"a,omitempty"`
	Error   *schemas.Error `json:"e,omitempty"`
	Indexed schemas.Fields `json:"i,omitempty"`
	Listens bool           `json:"w,omitempty"` // a person or another system may answer it
	Usage   *schemas.Usage `json:"u,omitempty"` // with that of the children
	// Spent is its own part of that, by agent.
	Spent map[string]schemas.Usage `json:"o,omitempty"`

	Submitted bool `json:"b,omitempty"` // a submitter has started it, or its root

	Entered schemas.Time `json:"n,omitempty"` // its state, if it has not ended
	Changes *Changes     `json:"g,omitempty"`
	// Nested means that it has been left out of its fields' sums, since an ancestor of the same machine is in them.
	Nested bool             `json:"d,omitempty"`
	ForkOf *stored.Original `json:"f,omitempty"`

	Kept bool `json:"k,omitempty"` // its record is in the index
}

// selectRun begins a query whose rows [db.readRun] reads.
const selectRun = `select runs.born, runs.id, runs.started, root, thread, expires, details, stand,
	machine, state, status, asking, child, uncompensated, held from `

const withStand = ` cross join stands on stands.id = stand `

func (d *db) readRun(row *sqlite.Stmt) *Run {
	r := &Run{
		born: uint64(row.ColumnInt64(0)), ID: row.ColumnText(1), Started: schemas.Time(row.ColumnInt64(2)), Root: row.ColumnText(3),
		Thread: row.ColumnText(4), Expires: schemas.Time(row.ColumnInt64(5)), stand: row.ColumnInt64(7), Stand: readStand(row, 8),
	}
	d.unpack(row, 6, &r.Details)
	return r
}

func readStand(row *sqlite.Stmt, from int) Stand {
	return Stand{
		Machine: row.ColumnText(from), State: row.ColumnText(from + 1), Status: schemas.Status(row.ColumnText(from + 2)),
		Asking: row.ColumnBool(from + 3), Child: row.ColumnBool(from + 4), Uncompensated: row.ColumnBool(from + 5),
		Held: row.ColumnBool(from + 6),
	}
}

func (d *db) runs(where string, args ...any) (runs []*Run) {
	d.each(selectRun+"runs"+withStand+"where "+where, func(row *sqlite.Stmt) { runs = append(runs, d.readRun(row)) }, args...)
	return runs
}

func (d *db) find(id string) *Run {
	if found := d.runs("runs.id = +?", id); found != nil {
		return found[0]
	}
	return nil
}

// Tree is the id of its root, or its own.
func (r *Run) Tree() string { return cmp.Or(r.Root, r.ID) }

// Places returns, oldest first, a sequence in each segment that has revisions of the run. Several may be in one.
func (r *Run) Places() []uint64 {
	places := []uint64{r.born}
	for rest := r.Pieces; len(rest) > 0; {
		step, n := binary.Uvarint(rest)
		if n <= 0 {
			break
		}
		places, rest = append(places, places[len(places)-1]+step), rest[n:]
	}
	return places
}

func (r *Run) setPlaces(places []uint64) {
	r.Pieces = nil
	for i := 1; i < len(places); i++ {
		r.Pieces = binary.AppendUvarint(r.Pieces, places[i]-places[i-1])
	}
}

// runOf returns the row of a revision, but for its place in the archive.
func runOf(record *stored.Record, head stored.Head) *Run {
	r := &Run{
		ID: record.ID, Started: record.Started, Thread: record.Thread,
		Stand: Stand{
			Machine: record.Machine, State: record.State, Status: record.Status,
			Asking: head.Flags.Has(stored.Asks), Child: record.Parent != nil, Uncompensated: len(record.Uncompensated) > 0,
			Held: record.Held && record.Parent == nil,
		},
		Details: Details{
			Life: record.Life, Catalog: record.Catalog, Updated: record.Updated, Error: reducer.ErrorOf(record), Indexed: record.Indexed,
			Listens: head.Flags.Has(stored.Asks | stored.Listens), Spent: record.Spent, Submitted: record.Submitter != "",
		},
	}
	r.ForkOf = record.ForkOf
	r.Kept = !record.Status.Ended() && (head.Summons == 0 || r.Listens)
	if !record.Status.Ended() {
		r.Entered = cmp.Or(record.Visit.Entered, record.Started)
	}
	if record.Status.Ended() && !record.Held {
		r.Expires = head.Due
	}
	if record.Parent != nil {
		r.Parent, r.Root, r.Submitted = record.Parent.Run, record.Parent.Root, record.Parent.Submitter != ""
	}
	if !record.Usage.IsZero() {
		r.Usage = &record.Usage
	}
	if record.Life == "" { // format 1 does not say what is a run's own, so the root has all
		r.Listens = r.Listens || record.Status == schemas.StatusWaiting // nor what it waits for
		r.Spent = nil
		if r.Usage != nil && record.Parent == nil {
			r.Spent = map[string]schemas.Usage{noAgent: record.Usage}
		}
	}
	return r
}

// noAgent stands for agents whose names are not known. No agent has such a name.
const noAgent = "(unknown)"

func (r *Run) own() (all schemas.Usage) {
	for _, usage := range r.Spent {
		all = all.Plus(usage)
	}
	return all
}

func (r *Run) failure() string {
	if r.Error == nil {
		return ""
	}
	return r.Error.Message
}

// searchable is the text that a search looks in, given a run's first revision and any other.
func searchable(first *stored.Entry, record *stored.Record) string {
	text, inline := record.Input.Inline.(string)
	if !inline {
		if record, _ := stored.Decode(first.Key, first.Data); record != nil {
			text = record.Preview
		}
	}
	return reducer.Clip(text)
}
