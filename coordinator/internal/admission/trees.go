package admission

import (
	"fmt"

	"github.com/stagebell/stagebell/internal/engine"
	"github.com/stagebell/stagebell/internal/engine/reducer"
	"github.com/stagebell/stagebell/schemas"
)

// child is what admission knows of a start that can be dropped, since it undoes nothing.
type child struct {
	parent string
	seq    uint64 // of the parent's revision
	new    bool   // it is no repeat
}

// A tree's cancellations and failures go first, and then its deepest starts: a tree that is walked depth first has few
// runs open, and one without end soon meets the limit on depth.
const stopRank = schemas.MaxNesting + 1

var errTooManyRuns = fmt.Errorf("the tree would have more than %d runs open at once, which is the limit", schemas.MaxOpenRuns)

// Forward sends on the posts of a run's revision. Repeated is as in [engine.Ready].
//
// If the term ends first, the parent's record still shows the call, and the next leader starts or cancels
// the child again, which then reports again.
func (a *Admission) Forward(root string, seq uint64, posts []reducer.Post, repeated int) {
	p := &a.pacer
	p.mu.Lock()
	for _, post := range posts {
		w := work{run: post.Run, input: engine.Input{Message: post.Message}}
		switch m := post.Message.(type) {
		case reducer.Start:
			w.input.Asked = seq
			w.child = &child{parent: m.Parent.Run, seq: seq, new: reducer.AttemptOf(m.Parent.Token) > repeated}
			if m.Parent.Undo {
				w.child.parent = ""
			}
			a.addStart(root, m, w)
		case reducer.Cancel:
			p.add(p.lane(root), stopRank, w)
		case reducer.Report:
			if m.Error != nil && root != "" {
				p.add(p.lane(root), stopRank, w)
			} else { // a parent takes many in one step
				a.post(w.run, w.input, nil, nil)
			}
		}
	}
	a.release()
}

func (a *Admission) addStart(root string, start reducer.Start, w work) {
	p := &a.pacer
	l := p.lane(root)
	if !w.child.new || a.table.Open(root)+l.starts < schemas.MaxOpenRuns {
		if w.child.new {
			l.starts++
		}
		p.add(l, min(start.Parent.Depth, stopRank-1), w)
		return
	}
	if !l.failing {
		l.failing = true
		p.add(l, stopRank+1, work{run: root, input: engine.Input{Message: reducer.Fail{Kind: schemas.KindRunLimit, Cause: errTooManyRuns}}})
	}
	failure := &schemas.Error{Kind: schemas.KindRunLimit, Message: errTooManyRuns.Error(), Final: true}
	report := reducer.Report{Token: start.Parent.Token, Status: schemas.StatusFailed, Error: failure}
	p.add(l, stopRank, work{run: start.Parent.Run, input: engine.Input{Message: report}})
}
