package main

import (
	"context"
	"errors"
	"os"
	"os/signal"
	"syscall"

	"github.com/stagebell/stagebell/internal/agents"
	"github.com/stagebell/stagebell/internal/terminal"
)

// signals takes over the signals that would end the process, at its first call. From then on the first one drains,
// the second aborts, and a third ends the process.
func (a *app) signals(ctx context.Context) agents.Stop {
	if a.stop != nil {
		return *a.stop
	}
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
	a.stop = &agents.Stop{Drain: drained, Abort: aborted}
	return *a.stop
}

// surviveClosedPipes makes a write to one an error, so that the process can still close its store. To ignore the
// signal instead would pass that on to the programs that it starts.
func surviveClosedPipes() { signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE) }

// interrupted replaces an error that a signal or Ctrl-C has caused.
func interrupted(ctx context.Context, err error) error {
	if err != nil && (ctx.Err() != nil || errors.Is(err, terminal.ErrInterrupted)) {
		return exit{exitInterrupted, terminal.ErrInterrupted}
	}
	return err
}
