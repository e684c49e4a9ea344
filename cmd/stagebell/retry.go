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

func (a *app) retryCommand() *cobra.Command {
	var flags repairFlags
	var picked bulkFlags
	var undo bool
	cmd := a.remote(&cobra.Command{
		Use:   "retry [RUN...]",
		Short: "Take failed runs on from where they failed",
		Long: `Retry redoes no stage or fan-out item that had finished, in the run or in its children.
A run that has undone any step is refused: fork it instead. Filters pick only among failed root runs.

With --undo, a run that has ended runs the undos that have failed in its tree, or were left,
and ends again. Filters then pick among the uncompensated runs, and each stands for its root.` + bulkHelp,
		Example: `  stagebell retry trip-9
  stagebell retry trip-9 --set total=41.25 --wait
  stagebell retry trip-9 --undo
  stagebell retry --machine expense --error "rate limit" --since 2h --yes`,
		Args: takes,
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
	cmd.Flags().BoolVar(&undo, "undo", false, "run the undos that have failed, or were left, again")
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
		return a.loadResult(ctx, c, j)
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
	case run.HasUncompensated:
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
