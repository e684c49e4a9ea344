// Stagebell runs agent workflows as durable state machines on NATS JetStream.
package main

import (
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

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
	exitParked      = 3 // a run waits for something that the command cannot supply
	exitInterrupted = 130
)

// exit is an error with its status. With no error inside, all has been said already.
type exit struct {
	status int
	err    error
}

func (e exit) Error() string {
	if e.err == nil {
		return ""
	}
	return e.err.Error()
}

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
	// stdout takes results. It spells out control characters only for a terminal, and stderr always.
	stdout, stderr io.Writer
	atTerminal     bool // whether stdout is one

	target    daemon.Target
	namespace string
	json      bool

	stop *agents.Stop // nil until [app.signals] is called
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
	if _, reached := errors.AsType[exit](err); !reached { // cobra has refused it before any command ran
		err = usage("%w\nSee `%s --help`", err, cmd.CommandPath())
	}
	os.Exit(a.complain(err))
}

// complain prints all that an error has to say, and returns its exit status. Of joined errors, that is the first one's.
func (a *app) complain(err error) (status int) {
	if text := err.Error(); text != "" {
		fmt.Fprintln(a.stderr, "stagebell:", text)
	}
	if e, has := errors.AsType[exit](err); has {
		return e.status
	}
	return exitFailed
}

func (a *app) root() *cobra.Command {
	root := &cobra.Command{
		Use:   "stagebell",
		Short: "Durable agent workflows on NATS JetStream",
		Long: `Stagebell runs agent workflows as durable state machines on NATS JetStream.

Exit status: 0 done; 1 refused, or the run failed or was cancelled; 2 bad usage or a
bad definition; 3 a run of "run" or "batch" waits for something that the command cannot
supply; 130 interrupted.`,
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
