package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/spf13/cobra"

	"github.com/stagebell/stagebell/client"
	"github.com/stagebell/stagebell/internal/bulk"
	"github.com/stagebell/stagebell/internal/protocol"
	"github.com/stagebell/stagebell/internal/upload"
)

// repairFlags are what retry and fork share.
type repairFlags struct {
	fileFlags
	set  []string
	wait bool
}

func (f *repairFlags) add(cmd *cobra.Command) {
	cmd.Flags().StringArrayVar(&f.set, "set", nil, "set any field first, as `FIELD=VALUE`; an empty value clears it")
	cmd.Flags().BoolVar(&f.wait, "wait", false, "wait for the run to end, and print its result")
	f.fileFlags.add(cmd)
}

func (f *repairFlags) fields() (text map[string]string, files map[string]io.Reader, err error) {
	if text, err = pairs("--set", f.set); err == nil {
		files, err = f.open()
	}
	return text, files, err
}

func (a *app) retryCommand() *cobra.Command {
	var flags repairFlags
	var picked bulkFlags
	var undo bool
	cmd := a.remote(&cobra.Command{
		Use:   "retry [RUN...]",
		Short: "Take failed runs on from where they failed",
		Long: `Retry redoes no stage or fan-out item that had finished, in the run or in its children.
A run that has undone any step is refused: fork it instead. Filters pick only among failed root runs.

With --undo, a run that has ended runs the compensations that have failed in its tree, or were left,
and ends again. Filters then pick among the uncompensated runs, and each stands for its root.` + bulkHelp,
		Example: `  stagebell retry trip-9
  stagebell retry trip-9 --set total=41.25 --wait
  stagebell retry trip-9 --undo
  stagebell retry --machine expense --error "rate limit" --since 2h --yes`,
		Args: runs,
	}, func(ctx context.Context, c *client.Client, ids []string) error {
		text, files, err := flags.fields()
		if err != nil {
			return err
		}
		s, err := a.pickRetries(ctx, c, &picked, ids, undo)
		if err != nil {
			return err
		}
		return a.retry(ctx, c, s, client.Retry{Undo: undo, Text: text, Files: files}, flags.wait)
	})
	flags.add(cmd)
	a.addBulk(cmd, &picked, false)
	cmd.Flags().BoolVar(&undo, "undo", false, "run the failed compensations again")
	return cmd
}

func (a *app) pickRetries(ctx context.Context, c *client.Client, f *bulkFlags, ids []string, undo bool) (bulk.Selection, error) {
	if undo {
		f.filter.Uncompensated = true
		s, err := a.pick(ctx, c, f, ids, question{verb: "retry the undos of", noun: "uncompensated run"})
		return s.Roots(), err
	}
	var err error
	if f.filter, err = bulk.Retriable(f.filter); err != nil {
		return bulk.Selection{}, usage("--%v", err)
	}
	return a.pick(ctx, c, f, ids, question{verb: "retry", noun: "failed root run"})
}

// retry gives each run the same values.
func (a *app) retry(ctx context.Context, c *client.Client, s bulk.Selection, values client.Retry, wait bool) error {
	files, err := rereadable(values.Files, s.Named && s.Count == 1)
	if err != nil {
		return err
	}
	var retried []string
	outcome := a.change(ctx, s, "retrying", func(ctx context.Context, j *bulk.Job) error {
		err := c.Retry(ctx, client.Retry{Run: j.ID, Failed: j.Ended, Undo: values.Undo, Text: values.Text, Files: files()})
		if err != nil || wait {
			return err
		}
		return a.shown(ctx, c, j)
	}, func(id string) { retried = append(retried, id) })
	if !wait || !finished(outcome) {
		return outcome
	}
	ctx = a.signals(ctx).Drain
	await := a.wait
	if values.Undo {
		await = a.waitUndone
	}
	var failures []error
	for _, id := range retried {
		err := await(ctx, c, []string{id})
		if err != nil && ctx.Err() != nil {
			return interrupted(ctx, err)
		}
		failures = append(failures, err)
	}
	return cmp.Or(errors.Join(failures...), outcome)
}

// waitUndone is [app.wait] for a run that will end as it did before. It has done well if no step is left.
func (a *app) waitUndone(ctx context.Context, c *client.Client, args []string) error {
	run, err := c.Wait(ctx, args[0])
	if err == nil && a.json {
		err = a.print(run, "")
	}
	switch {
	case err != nil:
		return err
	case run.Error != nil && run.Error.Uncompensated != nil:
		return verdict(run)
	case run.LeftUndone:
		return exit{exitFailed, fmt.Errorf("a descendant of run %s still has steps to undo: list --uncompensated finds it", run.ID)}
	}
	return nil
}

// rereadable returns a function that gives the files from their starts, unless they are needed only once.
func rereadable(files map[string]io.Reader, once bool) (func() map[string]io.Reader, error) {
	if once {
		return func() map[string]io.Reader { return files }, nil
	}
	sections, names := map[string]*io.SectionReader{}, map[string]string{}
	for field, reader := range files {
		file := reader.(*os.File)
		info, err := file.Stat()
		if err != nil || !info.Mode().IsRegular() {
			return nil, usage("--file %s can be read only once: for several runs, give a plain file", field)
		}
		sections[field] = io.NewSectionReader(file, 0, info.Size())
		if file != os.Stdin {
			names[field] = file.Name()
		}
	}
	return func() map[string]io.Reader {
		fresh := map[string]io.Reader{}
		for field, section := range sections {
			fresh[field] = upload.Labelled{Reader: io.NewSectionReader(section.Outer()), Label: protocol.Label{Name: names[field]}}
		}
		return fresh
	}, nil
}

func (a *app) forkCommand() *cobra.Command {
	var flags repairFlags
	var fork client.Fork
	cmd := a.remote(&cobra.Command{
		Use:   "fork RUN",
		Short: "Make a new run from where another once stood, and print its id",
		Long: `The new run begins the original's last visit to the state --at, with the context that it had then.
The original is left alone. A fork undoes only its own calls. Its thread is its own, and begins with
what agents remembered in the mesh before that visit.`,
		Example:           `  stagebell fork trip-9 --at approve --id trip-9b --set total=380`,
		Args:              takes,
		ValidArgsFunction: a.completeFirst(runIDs),
	}, func(ctx context.Context, c *client.Client, args []string) (err error) {
		if fork.Text, fork.Files, err = flags.fields(); err != nil {
			return err
		}
		fork.Run = args[0]
		id, err := c.Fork(ctx, fork)
		if err != nil {
			return err
		}
		if flags.wait {
			return a.wait(ctx, c, []string{id})
		}
		return a.print(map[string]string{"id": id}, id)
	})
	flags.add(cmd)
	cmd.Flags().StringVar(&fork.At, "at", "", "the `STATE` to begin in")
	cmd.Flags().StringVar(&fork.ID, "id", "", "the new run's `ID`")
	_ = cmd.MarkFlagRequired("at")
	return cmd
}
