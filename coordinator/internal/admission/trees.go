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

// maxOpenToUndo is the limit on a tree's open runs for a start that undoes. The runs that are being undone stay
// open meanwhile, and may have taken all of [schemas.MaxOpenRuns].
const maxOpenToUndo = 10 * schemas.MaxOpenRuns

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
		case reducer.Grant:
			a.post(w.run, w.input, nil, nil)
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
	open, limit := a.table.Open(root)+l.starts, schemas.MaxOpenRuns
	if open >= limit && (start.Parent.Undo || a.table.Undoes(start.Parent.Run)) {
		limit = maxOpenToUndo
	}
	if !w.child.new || open < limit {
		if w.child.new {
			l.starts++
		}
		p.add(l, min(start.Parent.Depth, stopRank-1), w)
		return
	}
	cause := fmt.Errorf("the tree would have more than %d runs open at once, which is the limit", limit)
	if !l.failing {
		l.failing = true
		p.add(l, stopRank+1, work{run: root, input: engine.Input{Message: reducer.Fail{Kind: schemas.KindRunLimit, Cause: cause}}})
	}
	failure := &schemas.Error{Kind: schemas.KindRunLimit, Message: cause.Error(), Final: true}
	report := reducer.Report{Token: start.Parent.Token, Status: schemas.StatusFailed, Error: failure}
	p.add(l, stopRank, work{run: start.Parent.Run, input: engine.Input{Message: report}})
}
