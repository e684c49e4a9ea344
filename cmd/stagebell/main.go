// Stagebell runs agent workflows as durable state machines on NATS JetStream.
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"strings"
	"syscall"

	"github.com/rs/zerolog"
	"github.com/spf13/cobra"

	"github.com/stagebell/stagebell/cmd/stagebell/internal/daemon"
	"github.com/stagebell/stagebell/internal/agents"
	"github.com/stagebell/stagebell/internal/terminal"
)

// The exit statuses, besides 0.
const (
	exitFailed      = 1 // the request was refused, or the run failed or was cancelled
	exitUsage       = 2 // bad usage, or a bad definition
	exitParked      = 3
	exitInterrupted = 130
)

// exit is an error with its status. With no error inside, all has been said already.
type exit struct {
	status int
	err    error
}

func (e exit) Error() string { return fmt.Sprint(e.err) }

func usage(format string, args ...any) error { return exit{exitUsage, fmt.Errorf(format, args...)} }

// asUsage marks an error, if there is one, as bad usage.
func asUsage(err error) error {
	if err == nil {
		return nil
	}
	return exit{exitUsage, err}
}

// app is what the commands share.
type app struct {
	// stdout takes results, which are cleaned only for a terminal. stderr is always cleaned.
	stdout, stderr io.Writer
	atTerminal     bool // stdout is

	target    daemon.Target
	namespace string
	json      bool

	stop *agents.Stop // once it has taken the signals
}

func main() {
	a := &app{stdout: os.Stdout, stderr: zerolog.SyncWriter(terminal.Cleaned(os.Stderr)), atTerminal: terminal.Is(os.Stdout)}
	if a.atTerminal {
		a.stdout = terminal.Cleaned(os.Stdout)
	}
	root := a.root()
	root.SetArgs(protectInput(root, os.Args[1:]))
	cmd, err := root.ExecuteC()
	if err == nil {
		return
	}
	// What cobra refuses never reached a command.
	e, reached := errors.AsType[exit](err)
	if !reached {
		e = exit{exitUsage, fmt.Errorf("%w\nSee `%s --help`", err, cmd.CommandPath())}
	}
	if e.err != nil {
		fmt.Fprintln(a.stderr, "stagebell:", e.err)
	}
	os.Exit(e.status)
}

func (a *app) root() *cobra.Command {
	root := &cobra.Command{
		Use:   "stagebell",
		Short: "Durable agent workflows on NATS JetStream",
		Long: `Stagebell runs agent workflows as durable state machines on NATS JetStream.

Exit status: 0 done; 1 refused, or the run failed or was cancelled; 2 bad usage or a
bad definition; 3 "run" has parked on something that it cannot supply.`,
		Example: `  stagebell run digest.yaml "some text"      # one run, with nothing else to set up
  stagebell serve digest.yaml                # a mesh that stays up
  stagebell start digest "some text" --wait  # a run on that mesh`,
		Version:       version(),
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	root.SetErr(a.stderr)
	root.SetFlagErrorFunc(func(_ *cobra.Command, err error) error {
		if strings.HasPrefix(err.Error(), "unknown shorthand") {
			return fmt.Errorf("%w (put -- before text that begins with -)", err)
		}
		return err
	})
	a.meshFlags(root)
	cobra.EnableCommandSorting = false
	group := func(title string, commands ...*cobra.Command) {
		root.AddGroup(&cobra.Group{ID: title, Title: title + ":"})
		for _, cmd := range commands {
			cmd.GroupID = title
			root.AddCommand(cmd)
		}
	}
	group("Processes", a.runCommand(), a.serveCommand(), a.workerCommand(), a.mcpCommand(), a.accessCommand())
	group("Definitions", a.initCommand(), a.checkCommand(), a.testCommand(), a.graphCommand())
	group("Deployment", a.applyCommand(), a.machinesCommand(), a.rollbackCommand(), a.removeCommand())
	group("Runs", a.startCommand(), a.answerCommand(), a.waitCommand(), a.cancelCommand(), a.batchCommand())
	group("Inspection", a.showCommand(), a.historyCommand(), a.transcriptCommand(), a.listCommand(), a.usageCommand(), a.tailCommand(), a.workersCommand())
	group("Operations", a.pauseCommand(), a.resumeCommand(), a.retryCommand(), a.forkCommand(), a.migrateCommand(), a.purgeCommand(), a.backupCommand(), a.restoreCommand())
	root.AddCommand(a.versionCommand())
	return root
}

// action gives every error of a command an exit status.
func action(do func(cmd *cobra.Command, args []string) error) func(*cobra.Command, []string) error {
	return func(cmd *cobra.Command, args []string) error {
		err := do(cmd, args)
		if _, has := errors.AsType[exit](err); err != nil && !has {
			return exit{exitFailed, err}
		}
		return err
	}
}

// onSignals drains at the first signal and aborts at the second. A third ends the process.
func onSignals(ctx context.Context) agents.Stop {
	signals := make(chan os.Signal, 2)
	signal.Notify(signals, os.Interrupt, syscall.SIGTERM)
	if !signal.Ignored(syscall.SIGHUP) {
		signal.Notify(signals, syscall.SIGHUP)
	}
	aborted, abort := context.WithCancel(ctx)
	drained, drain := context.WithCancel(aborted)
	go func() {
		<-signals
		drain()
		<-signals
		abort()
		signal.Stop(signals)
	}()
	return agents.Stop{Drain: drained, Abort: aborted}
}

// signals is [onSignals] for a command that needs them in more than one place.
func (a *app) signals(ctx context.Context) agents.Stop {
	if a.stop == nil {
		a.stop = new(onSignals(ctx))
	}
	return *a.stop
}

func logger(w io.Writer, level zerolog.Level) zerolog.Logger {
	console := zerolog.ConsoleWriter{Out: w, NoColor: true, FieldsOrder: []string{"url"}, TimeFormat: "2006-01-02T15:04:05Z07:00"}
	return zerolog.New(console).Level(level).With().Timestamp().Logger()
}
