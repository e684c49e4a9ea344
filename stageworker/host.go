package stageworker

import (
	"sync"
	"time"

	"github.com/rs/zerolog"
)

// lackLogged is how often a worker says that calls wait for files or processes.
const lackLogged = time.Minute

// hosted is a delivery as the package host sees it.
type hosted struct{ *delivery }

func (d hosted) Stopping() <-chan struct{} { return d.q.w.stopping }

func (d hosted) Log() zerolog.Logger { return d.q.log }

func (d hosted) AtEnd(f func()) {
	w := d.q.w
	w.mu.Lock()
	defer w.mu.Unlock()
	w.atEnd = append(w.atEnd, f)
}

// end runs what handlers have left for it, once they have all returned.
func (w *Worker) end() {
	w.mu.Lock()
	left := w.atEnd
	w.mu.Unlock()
	var ending sync.WaitGroup
	for _, f := range left {
		ending.Go(f)
	}
	ending.Wait()
}

func (d hosted) GiveBack() {
	d.q.log.Info().Str("run", d.call.Run).Msg("a program ended while the worker was stopping; its call goes to another worker")
	d.q.mu.Lock()
	defer d.q.mu.Unlock()
	d.stop(errAborted)
}

func (d hosted) Pause(lack error) (resume func()) {
	if lack != nil {
		d.q.w.lackLog.Warn().Err(lack).Msg("calls wait for files or processes")
	}
	if d.countdown == nil {
		return func() {}
	}
	return d.countdown.pause()
}
