package stageworker

import "time"

// lackLogged is how often a worker says that calls wait for files or processes.
const lackLogged = time.Minute

// hosted is a delivery as the package host sees it.
type hosted struct{ *delivery }

func (d hosted) Stopping() <-chan struct{} { return d.q.w.stopping }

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
