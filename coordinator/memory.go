package coordinator

import (
	"errors"
	"fmt"
	"time"

	"github.com/stagebell/stagebell/coordinator/reducer"
	"github.com/stagebell/stagebell/kvcontext"
	"github.com/stagebell/stagebell/schemas"
)

func checkMemory(w *schemas.Write) error {
	switch m := w.Memory; {
	case m == nil || m.Namespace == "":
		return fmt.Errorf(`a %s needs "memory", with a "namespace"`, w.Op)
	case w.Op == schemas.OpRecall && (m.Last < 1 || m.Last > schemas.MaxMemoryEntries):
		return fmt.Errorf(`"last" is %d: it must be from 1 to %d`, m.Last, schemas.MaxMemoryEntries)
	case max(len(m.Input), len(m.Output)) > schemas.MaxMemoryBytes:
		return fmt.Errorf("an input or output to remember is larger than the limit of %d KiB", schemas.MaxMemoryBytes>>10)
	}
	return nil
}

// useMemory serves a recall or a remember. The record says whose thread it is, so a worker reaches no other.
func (w *workerRequest) useMemory(a *actor) {
	summon := a.summonOf(w.write.Token)
	if summon == nil { // a later letter of the same revision has closed the call
		w.reply(&schemas.Reply{Verdict: schemas.VerdictDone})
		return
	}
	w.tasks.Go(func() {
		m := w.write.Memory
		reply, memory := &schemas.Reply{Verdict: schemas.VerdictGo}, w.store.Memory(summon.Thread, summon.Life, m.Namespace)
		var err error
		if w.write.Op == schemas.OpRecall {
			reply.Entries, reply.More, err = memory.Recall(w.ctx, m.Last, m.Before, summon.Key)
		} else {
			err = memory.Remember(w.ctx, schemas.MemoryEntry{Key: summon.Key, Input: m.Input, Output: m.Output})
		}
		if errors.Is(err, kvcontext.ErrIncompatible) {
			reply = &schemas.Reply{Verdict: schemas.VerdictInvalid, Reason: err.Error()}
		} else if err != nil {
			w.setbacks.Warn().Err(err).Str("run", w.run).Msg("the memory failed; the worker will ask again")
			reply = later(250 * time.Millisecond)
		}
		w.reply(reply)
	})
}

// summonOf rebuilds the summon of one attempt, if that is out.
func (a *actor) summonOf(token string) *schemas.Summon {
	call := reducer.OpenCall(a.record, token)
	if call == nil || call.Child {
		return nil
	}
	alone := *a.record
	alone.Calls = []schemas.Call{*call}
	done := reducer.ProgressOf(&alone)
	done.Attempts = 0
	return reducer.EffectsOf(a.env.Env, &alone, done, nil).Summons[0].Summon
}
