package main

import (
	"context"
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/stagebell/stagebell/client"
	"github.com/stagebell/stagebell/internal/bulk"
	"github.com/stagebell/stagebell/schemas"
	"github.com/stagebell/stagebell/stageworker/llm"
)

type purgeFlags struct {
	bulkFlags
	wait bool
	with []string
}

func (a *app) purgeCommand() *cobra.Command {
	var f purgeFlags
	cmd := a.remote(&cobra.Command{
		Use:   "purge [RUN...]",
		Short: "Remove ended runs for good",
		Long: `Purge removes a run with its children, their histories, values and transcripts, and the memory of its
own thread. They are hidden at once, and erased within an hour. It refuses a run that has not ended,
and a child without its root. With --thread as its only filter, it also removes what agents remember there.
policy.retention purges by itself.` + bulkHelp,
		Example: `  stagebell purge trip-9 --wait
  stagebell purge --status completed --roots --until 90d --yes
  stagebell purge --thread customer-17 --with flows/ --wait`,
		Args: takes,
	}, func(ctx context.Context, c *client.Client, ids []string) error { return a.purge(ctx, c, &f, ids) })
	a.addBulk(cmd, &f.bulkFlags, false)
	cmd.Flags().BoolVar(&f.wait, "wait", false, "return only once all is erased")
	cmd.Flags().StringArrayVar(&f.with, "with", nil, "with --thread, also purge the memory in Redis of the agents in `PATH`")
	_ = cmd.RegisterFlagCompletionFunc("with", completePaths)
	return cmd
}

func (a *app) purge(ctx context.Context, c *client.Client, f *purgeFlags, ids []string) error {
	thread, q := f.filter.Thread, question{verb: "purge", noun: "run"}
	if len(f.given()) > 1 { // some of its runs are to stay
		thread = ""
	}
	if thread != "" {
		q.also = fmt.Sprintf(" and the memory of thread %q", thread)
	} else if f.with != nil {
		return usage("--with is for a thread's memory: give --thread, and no other filter")
	}
	set, err := a.load(f.with)
	if err != nil {
		return err
	}
	s, err := a.pick(ctx, c, &f.bulkFlags, ids, q)
	if err != nil {
		return err
	}
	outcome := a.change(ctx, s, "purged", func(ctx context.Context, j *bulk.Job) error {
		j.Result = map[string]string{"purged": j.ID}
		if err := c.Purge(ctx, j.ID); s.Named || schemas.CodeOf(err) != schemas.CodeNotFound { // as a child is, after its root
			return err
		}
		return nil
	}, nil)
	if !finished(outcome) {
		return outcome
	}
	ctx = a.signals(ctx).Drain
	if thread != "" {
		err = a.purgeThread(ctx, c, thread, set.Agents)
	}
	if f.wait && schemas.CodeOf(err) != schemas.CodeUnavailable {
		err = errors.Join(err, c.AwaitErased(ctx))
	}
	if err != nil {
		return interrupted(ctx, err)
	}
	return outcome
}

// purgeThread begins with the mesh, which refuses while a run could still add to the memory.
func (a *app) purgeThread(ctx context.Context, c *client.Client, thread string, agents []schemas.Agent) error {
	if err := c.PurgeThread(ctx, thread); err != nil {
		return err
	}
	var failures []error
	for _, agent := range agents {
		failures = append(failures, llm.PurgeThread(ctx, agent, a.namespace, thread))
	}
	if err := errors.Join(failures...); err != nil {
		return err
	}
	return a.report(map[string]string{"purgedThread": thread}, fmt.Sprintf("purged the memory of thread %q", thread))
}
