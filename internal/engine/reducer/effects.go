package reducer

import (
	"github.com/stagebell/stagebell/internal/stored"
	"github.com/stagebell/stagebell/schemas"
)

// Effects is what a committed record asks of the world. Commit first, then carry these out, then
// reply. Each may be carried out again at any time.
type Effects struct {
	Summons []Summon
	// Stops are the events of summons to withdraw. Losing one costs only time: its worker hears
	// the same from its next sign of life.
	Stops []schemas.Event
	// Posts are for other runs: children to start or cancel, and a report to the parent.
	Posts []Post
}

// Summon is work for an agent. N is the attempt's number within the run.
type Summon struct {
	N int
	*schemas.Summon
}

// Post is a message from one run to another.
type Post struct {
	Run     string
	Message Message
}

// Progress is how far a run's effects have been carried out. The zero value is "nothing is known to be".
type Progress struct {
	Attempts int
	Words    int
	Status   schemas.Status
	Usage    schemas.Usage
	Phase    int
}

// ProgressOf returns the progress after all of a record's effects.
func ProgressOf(record *stored.Record) Progress {
	phase, _ := phaseOf(record)
	return Progress{record.Attempts, record.Words, record.Status, record.Usage, phase}
}

// Effects returns what the record asks for beyond done. Events are those of the revisions since.
func (r *Run) Effects(done Progress, events []schemas.Event) (effects Effects, err error) {
	for i := 0; i < len(r.Calls) && !r.Status.Ended(); i++ {
		if c := &r.Calls[i]; c.N > done.Attempts && c.Child {
			effects.Posts = append(effects.Posts, Post{r.childID(c), r.startOf(c)})
		} else if c.N > done.Attempts {
			effects.Summons = append(effects.Summons, Summon{c.N, r.summon(c)})
		}
	}
	for _, e := range events {
		if e.Type == schemas.EventStopped && e.ChildRun == "" {
			effects.Stops = append(effects.Stops, e)
		}
	}
	for i := range r.Stopping {
		if c := &r.Stopping[i]; c.Child && (done == Progress{} || c.Word > done.Words) {
			child := &Start{Machine: c.Callee, Life: r.Life, Catalog: r.Catalog, Parent: r.parentOf(c), Resume: c.Run != ""}
			cancel := Cancel{Fate: c.Fate, Child: child, Sent: c.Sent, Again: c.Again && c.Fate == stored.FateUndo}
			effects.Posts = append(effects.Posts, Post{r.childID(c), cancel})
		}
	}
	effects.Posts = append(effects.Posts, r.grants()...)
	if phase, _ := phaseOf(r.Record); r.Parent != nil && (r.Status != done.Status || phase != done.Phase || r.Parent.Budgeted && r.Usage != done.Usage) {
		effects.Posts = append(effects.Posts, Post{r.Parent.Run, ReportOf(r.Record)})
	}
	return effects, r.values.fault
}
