package inbox

import (
	"cmp"
	"math"
	"slices"
)

// held is an answer that waits at a run while an earlier one may come down to it. It would bring the run's time
// up to its own stamp, and so past a deadline that the other has beaten.
type held struct {
	seq uint64
	// named is the run that it was sent to, whose answers keep their order by themselves.
	named string
	send  func()
}

// inTurn hands a run an answer, at once or when its turn has come. It does not block.
func (in *Inbox) inTurn(run string, answer held) {
	ancestors, known := in.knownAncestors(run, min(answer.seq, in.posted.Reached()))
	in.mu.Lock()
	queue := in.held[run]
	free := len(queue) == 0 && known && in.passable(ancestors, answer.named, answer.seq) == 0
	if !free {
		i, _ := slices.BinarySearchFunc(queue, answer.seq, func(h held, seq uint64) int { return cmp.Compare(h.seq, seq) })
		in.held[run] = slices.Insert(queue, i, answer)
		in.signal(change{held: run})
	}
	in.mu.Unlock()
	if free {
		answer.send()
	} else if len(queue) == 0 {
		in.parts.Tasks.Go(func() { in.release(run) })
	}
}

// release returns once no answer is held at a run.
func (in *Inbox) release(run string) {
	tasks := in.parts.Tasks
	ancestors, err := in.ancestors(tasks, run, math.MaxUint64)
	for more := true; more && err == nil; {
		in.mu.Lock()
		first := in.held[run][0]
		if earlier := in.passable(ancestors, first.named, first.seq); earlier != 0 {
			answered, overtaken := in.next(change{answered: earlier}), in.next(change{held: run})
			in.mu.Unlock()
			select {
			case <-answered:
			case <-overtaken: // perhaps by that very answer
			case <-tasks.Done():
				return
			}
			continue
		}
		in.mu.Unlock()
		first.send()
		more = in.unhold(run, first.seq)
	}
	if err != nil {
		tasks.End(err)
	}
}

func (in *Inbox) unhold(run string, seq uint64) (more bool) {
	in.mu.Lock()
	defer in.mu.Unlock()
	in.signal(change{held: run})
	queue := in.held[run]
	i := slices.IndexFunc(queue, func(h held) bool { return h.seq == seq })
	copy(queue[1:], queue[:i])
	in.held[run] = queue[1:]
	if len(queue) == 1 {
		delete(in.held, run)
	}
	return len(queue) > 1
}
