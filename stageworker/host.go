package stageworker

import (
	"sync"
	"time"

	"github.com/rs/zerolog"

	"github.com/stagebell/stagebell/internal/refs"
	"github.com/stagebell/stagebell/schemas"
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

func (d hosted) Keep(data []byte) (string, error) {
	to := d.uploader(d.ctx, 0, true)
	if _, err := to.Write(data); err != nil {
		return "", err
	}
	stored, err := to.Finish()
	if stored.Ref == nil {
		return "", err
	}
	return stored.Ref.ID, nil
}

func (d hosted) Kept(run string, ref schemas.Ref) ([]byte, error) {
	return refs.Bytes(ref, func(id string, part int) ([]byte, error) { return d.getFrom(run, id, part) })
}
