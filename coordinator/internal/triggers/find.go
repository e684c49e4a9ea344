package triggers

import (
	"slices"

	"github.com/stagebell/stagebell/internal/compiled"
	"github.com/stagebell/stagebell/internal/index"
	"github.com/stagebell/stagebell/internal/stored"
	"github.com/stagebell/stagebell/internal/task"
	"github.com/stagebell/stagebell/internal/trigger"
	"github.com/stagebell/stagebell/schemas"
)

// aim is the same for all answers that seek the same runs.
type aim struct {
	target string
	// submitted means that submitters' runs count.
	submitted bool
}

// unaimed stands for the early messages that need no run to be found.
var unaimed aim

func aimOf(t *compiled.Trigger, target trigger.Target) aim {
	return aim{target.String(), t.Submitted || t.Run != nil}
}

func (it *item) aim() aim { return aimOf(it.trigger, it.effect.Target) }

// match has some of the runs that fit an aim, newest first. Ended ones are sought only if none is live.
type match struct{ live, ended []*index.Run }

func (m match) none() bool { return m.live == nil && m.ended == nil }

func idsOf(runs []*index.Run) (ids []string) {
	for _, run := range runs {
		ids = append(ids, run.ID)
	}
	return ids
}

// find returns what fits each aim that is not known, as of now. It fails only if the term ends.
func (l *lane) find(sought map[aim]trigger.Target, known map[aim]match) (map[aim]match, error) {
	matches := make(map[aim]match, len(sought))
	return matches, l.keepTrying("finding a trigger's runs", func() (err error) {
		synced := false
		for a, target := range sought {
			found, ok := known[a]
			if !ok && !synced {
				if err := l.Inbox.AwaitAll(l.Term, inboxPatience); err != nil {
					return err
				}
				if err := l.Sync(l.Term); err != nil {
					return err
				}
				synced = true
			}
			if !ok {
				if found, err = l.match(a, target); err != nil {
					return err
				}
			}
			matches[a] = found
		}
		return nil
	})
}

func (l *lane) match(a aim, target trigger.Target) (found match, err error) {
	if target.Where == nil {
		run, err := l.Store.Index.Find(l.Term, target.Run)
		switch {
		case run == nil || run.Machine != l.name:
		case !run.Status.Ended() || run.Held:
			found.live = []*index.Run{run}
		default:
			found.ended = []*index.Run{run}
		}
		return found, err
	}
	q := index.Query{Filter: schemas.Filter{Machine: l.name, Live: true}, Fields: map[string][]string{}}
	for _, c := range target.Where {
		q.Fields[c.Field] = []string{c.Value}
	}
	if found.live, err = l.list(q, a.submitted); found.live == nil && err == nil {
		q.Live = false
		found.ended, err = l.list(q, a.submitted)
		if slices.ContainsFunc(found.ended, func(run *index.Run) bool { return !run.Status.Ended() || run.Held }) { // the index has just moved on
			return l.match(a, target)
		}
	}
	return found, err
}

// mostNamed is how many runs a refusal is tied to.
const mostNamed = 20

func (l *lane) list(q index.Query, submitted bool) (runs []*index.Run, _ error) {
	for after := (*schemas.Summary)(nil); ; {
		page, err := l.Store.Index.List(l.Term, q, false, after, mostNamed)
		for _, run := range page {
			if submitted || !run.Submitted {
				runs = append(runs, run)
			}
			after = &schemas.Summary{ID: run.ID, Started: run.Started}
		}
		if err != nil || len(page) < mostNamed || len(runs) > 1 {
			return runs, err
		}
	}
}

// want has the runs that are committed from now on noticed, if they fit any of some answers, until unwant is called.
func (l *lane) want(items []*item) (unwant func()) {
	var aims []aim
	for _, it := range items {
		if it.answers() {
			aims = append(aims, it.aim())
		}
	}
	l.count(1, aims...)
	return func() { l.count(-1, aims...) }
}

func (l *lane) count(by int, aims ...aim) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, a := range aims {
		if l.wanted[a] += by; l.wanted[a] == 0 {
			delete(l.wanted, a)
		}
	}
}

func (l *lane) notice(record *stored.Record) {
	submitted := record.Submitter != "" || record.Parent != nil && record.Parent.Submitter != ""
	l.mu.Lock()
	defer l.mu.Unlock()
	for i := 0; i < len(l.answering) && len(l.wanted) > 0; i++ {
		t := l.answering[i]
		if a := aimOf(t, trigger.TargetOf(t, record.ID, record.Indexed)); l.wanted[a] > 0 && (a.submitted || !submitted) {
			l.due[a] = true
			task.Signal(l.wake)
		}
	}
}

func (l *lane) markDue(a aim) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.due[a] = true
	task.Signal(l.wake)
}

// markAllDue is for runs that have changed unnoticed.
func (l *lane) markAllDue() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.allDue = true
	task.Signal(l.wake)
}
