package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"syscall"

	"github.com/rs/zerolog"
	"github.com/spf13/cobra"

	"github.com/stagebell/stagebell/cmd/stagebell/internal/daemon"
	"github.com/stagebell/stagebell/cmd/stagebell/internal/differ"
	"github.com/stagebell/stagebell/internal/agents"
	"github.com/stagebell/stagebell/internal/host"
	"github.com/stagebell/stagebell/internal/local"
	"github.com/stagebell/stagebell/internal/terminal"
	"github.com/stagebell/stagebell/schemas"
	"github.com/stagebell/stagebell/subjects"
)

type runFlags struct {
	startFlags
	path, machine string
	with, answers []string
	appContext    string
	concurrency   int
}

func (a *app) runCommand() *cobra.Command {
	var f runFlags
	cmd := &cobra.Command{
		Use:   "run PATH [INPUT]",
		Short: "Carry out one run in this process, and print its result",
		Long: `Run needs no server: it has a server, a coordinator and workers of its own. INPUT - is standard
input. At a terminal it shows the stages and what models write as they go, and asks for people's fields
and approvals.

A run that has an --id, or did not complete, is kept under $XDG_STATE_HOME/stagebell/runs, and
the same --id resumes it. The exit status is 3 if the run waits for a person, an event or an
agent that this process cannot supply, with no timer due within a minute.`,
		Example: `  stagebell run digest.yaml "some text"
  stagebell run flows/ - --machine digest < notes.txt
  stagebell run expense.yaml --id trip-9 --set total=412.50
  stagebell run expense.yaml --id trip-9 --answer verdict=pay`,
		Args:              takes,
		ValidArgsFunction: completePaths,
		RunE: action(func(cmd *cobra.Command, args []string) error {
			if a.target != (daemon.Target{}) || a.namespace != string(subjects.Default) {
				return usage("run has a mesh of its own: for a run on a server, use `stagebell start --wait`")
			}
			f.path = args[0]
			job, supply, err := a.plan(&f, args[1:])
			if err != nil {
				return err
			}
			if job.App, err = daemon.DialApp(f.appContext, job.Log); err != nil {
				return asUsage(err)
			}
			defer job.App.Close()
			surviveClosedPipes()
			defer a.trace(cmd.Context())()
			return a.run(a.signals(cmd.Context()).Drain, &f, job, supply)
		}),
	}
	f.add(cmd)
	cmd.Flags().StringArrayVar(&f.with, "with", nil, "add the definitions in `PATH`")
	cmd.Flags().StringVar(&f.machine, "machine", "", "`NAME` of what to run (default: the one that no other calls)")
	cmd.Flags().StringArrayVar(&f.answers, "answer", nil, "give a user or event field when the run wants it, as `FIELD=VALUE`")
	appFlag(cmd, &f.appContext)
	concurrencyFlag(cmd, &f.concurrency, schemas.MaxConcurrency)
	a.jsonFlag(cmd)
	_ = cmd.RegisterFlagCompletionFunc("with", completePaths)
	_ = cmd.RegisterFlagCompletionFunc("id", completeKept)
	return cmd
}

func (a *app) plan(f *runFlags, input []string) (job local.Job, supply *local.Supply, err error) {
	set, err := a.load(append([]string{f.path}, f.with...))
	if err != nil {
		return job, nil, err
	}
	callee, err := local.Pick(set, f.machine, f.with)
	if err != nil {
		return job, nil, asUsage(err)
	}
	supply = &local.Supply{Machine: callee.Machine}
	if supply.Answers, err = pairs("--answer", f.answers); err != nil {
		return job, nil, err
	}
	if err := local.CheckAnswers(set, supply.Answers); err != nil {
		return job, nil, asUsage(err)
	}
	job = local.Job{HasInput: len(input) > 0, Sources: replacing(set.Sources, true), Concurrency: f.concurrency, Log: logger(a.stderr, zerolog.ErrorLevel)}
	if job.Handlers, err = agents.New(local.Needed(set, callee), ""); err != nil {
		return job, nil, asUsage(err)
	}
	if job.Stores, err = stateDir("runs"); err != nil {
		return job, nil, err
	}
	job.Start, err = f.start(callee.Name, input)
	return job, supply, err
}

func (a *app) run(ctx context.Context, f *runFlags, job local.Job, supply *local.Supply) error {
	r, err := local.Open(ctx, job)
	if err != nil {
		return interrupted(ctx, err)
	}
	offered := len(supply.Answers)
	run, err := a.drive(ctx, r, supply, !f.usedStdin)
	if err == nil && r.Resumed {
		a.sayChanged(ctx, r, run, job.Sources)
	}
	if err == nil {
		err = a.result(ctx, r.Client, run)
	}
	if errors.Is(err, syscall.EPIPE) {
		err = nil // the reader has had all that it wants
	}
	// JSON cannot hold a result that is not text, so the store is then its only copy.
	printed := err == nil && run.Status == schemas.StatusCompleted && (!a.json || run.OutputBlob == nil || run.Output != nil)
	if err = cmp.Or(interrupted(ctx, err), r.Close(f.id != "" || !printed)); err == nil {
		err = a.conclude(run, r.Resumed && len(supply.Answers) == offered, supply.Answers)
	}
	if !printed {
		return a.sayKept(err, f, r, run)
	}
	return err
}

// sayChanged keeps a resumed run's result from being taken for that of files which were edited since it began.
func (a *app) sayChanged(ctx context.Context, r *local.Run, run *schemas.Run, files []schemas.Source) {
	for _, source := range files {
		own, err := r.Client.Source(ctx, source.Name, run.Catalog)
		if err == nil && own.Text != source.Text {
			fmt.Fprintf(a.stderr, "run %s began before %s was changed, and keeps what it began with: for the change, give a new --id\n", run.ID, source.Name)
			return
		}
		if err == nil && differ.Entries(own, source) {
			fmt.Fprintf(a.stderr, "run %s began before %s was changed, and keeps the results that it had: to run all of it anew, give a new --id\n", run.ID, source.Name)
			return
		}
	}
}

func (a *app) drive(ctx context.Context, r *local.Run, supply *local.Supply, mayAsk bool) (*schemas.Run, error) {
	if !terminal.Is(os.Stderr) {
		return r.Drive(host.WithEcho(ctx, a.stderr), supply, nil)
	}
	screen := terminal.NewScreen(os.Stdin, os.Stderr)
	defer screen.Close()
	if mayAsk && terminal.Is(os.Stdin) {
		supply.Person = screen
	}
	return r.Drive(host.WithEcho(ctx, screen), supply, screen)
}

// conclude gives the exit of a run that has ended or parked. An unused answer is only a warning, unless tookNone
// says that the run was resumed and took no answer at all.
func (a *app) conclude(run *schemas.Run, tookNone bool, unused map[string]string) error {
	if len(unused) > 0 {
		text := fmt.Sprintf("run %s is %s, and did not take the answer for %s", run.ID, run.Status, strings.Join(slices.Sorted(maps.Keys(unused)), ", "))
		if tookNone {
			return errors.New(text)
		}
		fmt.Fprintln(a.stderr, "stagebell:", text)
	}
	if run.Status.Ended() {
		return verdict(run)
	}
	text := "run " + run.ID + " waits for:"
	for _, w := range run.Waiting {
		text += "\n  " + terminal.Line(describeWaiting(run, w))
	}
	return exit{exitParked, errors.New(text)}
}

// sayKept follows the command's error, if it has one, with how to come back to the run.
func (a *app) sayKept(err error, f *runFlags, r *local.Run, run *schemas.Run) error {
	if err != nil {
		err = exit{status: a.complain(err)}
	}
	fmt.Fprintf(a.stderr, "The run is kept in %s. To %s it:\n  %s\n", r.Dir, either(run != nil && run.Status.Ended(), "print", "resume"), f.again(r.ID, run))
	return err
}

// again is the command that resumes a run, or prints it. The run is nil if it could not be read.
func (f *runFlags) again(id string, run *schemas.Run) string {
	again := "stagebell run " + shellPath(f.path)
	for _, path := range f.with {
		again += " --with " + quoted(path)
	}
	if f.machine != "" {
		again += " --machine " + f.machine
	}
	if f.appContext != "" {
		again += " --app-context " + quoted(f.appContext)
	}
	if f.concurrency != schemas.MaxConcurrency {
		again += fmt.Sprint(" --concurrency ", f.concurrency)
	}
	again += " --id " + id
	if run != nil {
		if i := slices.IndexFunc(run.Waiting, func(w schemas.Waiting) bool { return w.From != schemas.FromAgent && !w.Optional }); i >= 0 {
			again += " --answer " + run.Waiting[i].Field + "=VALUE"
		}
	}
	return again
}
