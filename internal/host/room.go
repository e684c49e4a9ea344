package host

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"sync"
	"syscall"
	"time"

	"github.com/stagebell/stagebell/internal/task"
)

const (
	// filesEach is what a program takes of the worker's open files: six, and more while it starts.
	filesEach = 8
	// tasksEach is a program, the thread that waits for it, and a few children or threads of its own.
	tasksEach = 6
	// leastReserve and a quarter of each limit are kept for the worker's connections, threads and store.
	leastReserve = 48

	firstRetry, lastRetry = 10 * time.Millisecond, time.Second
)

// places has an item for each running program. It is better never to reach a limit than to wait at it: an
// embedded server that cannot open a file stops writing, and Go does not survive a thread that it cannot start.
var places = sync.OnceValue(func() chan struct{} {
	files, tasks := limits()
	fit := func(limit, each int) int { return (limit - max(limit/4, leastReserve)) / each }
	return make(chan struct{}, max(1, min(fit(files, filesEach), fit(tasks, tasksEach))))
})

// Enter waits until the process's limits have room for one more program.
func Enter(ctx context.Context) (leave func(), err error) {
	taken := places()
	leave = func() { <-taken }
	select {
	case taken <- struct{}{}:
		return leave, nil
	default:
	}
	defer pause(ctx, fmt.Errorf("the limits on open files and processes leave room for %d programs at once", cap(taken)))()
	select {
	case taken <- struct{}{}:
		return leave, nil
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
}

// Open calls open again for as long as it fails for lack of a file or a process.
func Open[T any](ctx context.Context, open func() (T, error)) (T, error) {
	opened, err := open()
	if !isLack(err) {
		return opened, err
	}
	defer pause(ctx, err)()
	for delay := firstRetry; isLack(err); delay = min(2*delay, lastRetry) {
		if task.Sleep(ctx, delay/2+rand.N(delay)) != nil {
			return opened, context.Cause(ctx)
		}
		opened, err = open()
	}
	return opened, err
}

func isLack(err error) bool {
	return errors.Is(err, syscall.EMFILE) || errors.Is(err, syscall.ENFILE) || errors.Is(err, syscall.EAGAIN)
}
