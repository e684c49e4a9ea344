package host

import (
	"context"
	"errors"
	"os/exec"
	"time"
)

// How long after a program's end the worker's own signal is awaited. Most failures are the program's own, so
// the longer wait is only for those that look like the work of a signal.
const (
	afterStatus = 100 * time.Millisecond
	afterSignal = 2 * time.Second
)

// ErrExited is the end, with status 0, of a program that was meant to keep running.
var ErrExited = errors.New("exited")

// Excuse gives the call of ctx back if err is the end of a program, and the worker is stopping or is about to.
// A program may answer a signal with any status, so one that fails by itself at such a time is excused too: it
// fails again on the next worker. The context of a call that is given back has ended when Excuse returns.
func Excuse(ctx context.Context, err error) {
	call, ok := ctx.Value(callKey{}).(Call)
	exit, failed := errors.AsType[*exec.ExitError](err)
	if !ok || !failed && !errors.Is(err, ErrExited) {
		return
	}
	patience := afterSignal
	// A shell or a runtime reports a signal as 128 plus its number, and Go as -1.
	if failed && exit.ExitCode() > 0 && exit.ExitCode() <= 128 {
		patience = afterStatus
	}
	defer call.Pause(nil)()
	select {
	case <-call.Stopping():
		call.GiveBack()
		<-ctx.Done()
	case <-time.After(patience):
	case <-ctx.Done():
	}
}
