//go:build unix

package faults

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/nats-io/nats.go/jetstream"
	"golang.org/x/sync/errgroup"

	"github.com/stagebell/stagebell/integration/faults/internal/ledger"
	"github.com/stagebell/stagebell/integration/internal/rig"
	"github.com/stagebell/stagebell/internal/codec"
	"github.com/stagebell/stagebell/internal/topology"
	"github.com/stagebell/stagebell/schemas"
)

// audit waits for every run to end, and checks each that was acknowledged: none is lost, stuck or has
// had anything applied twice.
func (s *site) audit() {
	s.t.Helper()
	s.settle()
	endings := s.endings() // first, since a run that wakes between two listings is in neither
	executions := s.executions()
	group, ctx := errgroup.WithContext(s.t.Context())
	group.SetLimit(32)
	repeats := 0
	for id, k := range s.callers.acked {
		repeats += len(executions[id]) - k.calls
		group.Go(func() error {
			run, err := s.client.Show(ctx, id)
			if err != nil {
				return fmt.Errorf("run %s was acknowledged: %w", id, err)
			}
			err = errors.Join(k.checkResult(run, endings[id]), k.checkLedger(run, executions[id]), s.checkHistory(ctx, k, id))
			if err != nil {
				return fmt.Errorf("run %s: %w\n%s\n%+v", id, err, codec.Cut(schemas.JSON(run), 2000), executions[id])
			}
			return nil
		})
	}
	check(s.t, group.Wait())
	s.t.Logf("%d acknowledged runs are sound; workers ran %d calls again", len(s.callers.acked), repeats)
}

// endings reads the outbox, once it has an ending for every acknowledged run.
func (s *site) endings() map[string][]schemas.Event {
	endings, missing := map[string][]schemas.Event{}, len(s.callers.acked)
	var msgs jetstream.MessagesContext
	rig.Await(s.t, "a consumer of the outbox", func() bool {
		consumer, err := s.js.OrderedConsumer(s.t.Context(), topology.OutboxStream(ns), jetstream.OrderedConsumerConfig{})
		if err == nil {
			msgs, err = consumer.Messages()
		}
		return err == nil
	})
	defer msgs.Stop()
	for missing > 0 {
		msg, err := msgs.Next(jetstream.NextMaxWait(rig.Patience))
		if err != nil {
			s.t.Errorf("the outbox lacks the endings of %d runs: %v", missing, err)
			break
		}
		var e schemas.Event
		check(s.t, json.Unmarshal(msg.Data(), &e))
		if s.callers.acked[e.Run] != nil && endings[e.Run] == nil {
			missing--
		}
		endings[e.Run] = append(endings[e.Run], e)
	}
	return endings
}

func (k *kind) checkResult(run *schemas.Run, endings []schemas.Event) error {
	if path := strings.Join(run.Path, " "); path != k.path {
		return fmt.Errorf("its path is %q, want %q", path, k.path)
	}
	if k.output == "" {
		if run.Status != schemas.StatusFailed || run.Error.Kind != schemas.KindFailed || len(run.Error.Uncompensated) > 0 {
			return errors.New("it should have failed, with every step undone")
		}
	} else if want := strings.ReplaceAll(k.output, "$", run.ID+k.padding); run.Status != schemas.StatusCompleted ||
		ledger.Tags.ReplaceAllString(*run.Output, "") != want {
		return fmt.Errorf("want the output %q", codec.Cut(want, 200))
	}
	for _, e := range endings {
		if string(e.Type) != string(run.Status) || e.Time != endings[0].Time || e.Output != nil && *e.Output != *run.Output {
			return fmt.Errorf("other systems were told of another ending: %s", schemas.JSON(e))
		}
	}
	return nil
}

// checkLedger allows a call to have run many times, but only one of its results to have been passed on.
func (k *kind) checkLedger(run *schemas.Run, executions []ledger.Entry) error {
	var passedOn, keys []string
	if run.Output != nil {
		passedOn = ledger.Tags.FindAllString(*run.Output, -1)
	}
	var depths []int // of each call's input, in the order in which the calls first began
	for _, e := range executions {
		passedOn = append(passedOn, e.Saw...)
		if !slices.Contains(keys, e.Key) {
			keys, depths = append(keys, e.Key), append(depths, len(e.Saw))
		}
	}
	if len(keys) != k.calls {
		return fmt.Errorf("workers had %d different calls, want %d", len(keys), k.calls)
	}
	taken := map[string]string{}
	for _, tag := range passedOn {
		i := slices.IndexFunc(executions, func(e ledger.Entry) bool { return e.Tag == tag })
		if i < 0 {
			return fmt.Errorf("no worker gave it the result %s", tag)
		}
		if other, ok := taken[executions[i].Key]; ok && other != tag {
			return fmt.Errorf("one call has had two results applied, %s and %s", other, tag)
		}
		taken[executions[i].Key] = tag
	}
	// A compensation gets the output of the step that it undoes: two tags for the second, one for the first.
	if k == saga && !slices.Equal(depths, []int{0, 1, 2, 2, 1}) {
		return errors.New("its steps were not undone newest first")
	}
	return nil
}

func (s *site) checkHistory(ctx context.Context, k *kind, root string) error {
	writes := 0
	for runs := []string{root}; len(runs) > 0; runs = runs[1:] {
		var seq, starts, endings int
		for e, err := range s.client.History(ctx, runs[0]) {
			if err != nil {
				return err
			}
			seq++
			if e.Seq != seq {
				return fmt.Errorf("event %d of %s has the number %d", seq, runs[0], e.Seq)
			}
			switch {
			case e.Type == schemas.EventStarted:
				starts++
			case e.Type == schemas.EventWritten:
				writes++
			case e.Type == schemas.EventDelegate && e.ChildRun != "":
				runs = append(runs, e.ChildRun)
			case e.Type.Ending():
				endings++
			}
		}
		if starts != 1 || endings != 1 {
			return fmt.Errorf("the history of %s has %d starts and %d endings", runs[0], starts, endings)
		}
	}
	if writes != k.writes {
		return fmt.Errorf("its history has %d writes, want %d", writes, k.writes)
	}
	return nil
}
