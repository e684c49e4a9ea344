package inbox

import "context"

// change is something that can be waited for. One of its fields is set.
type change struct {
	finished, answered uint64 // a message has been dealt with, or an answer has its verdict
	held               string // the answers that are held at this run have changed
	backlog            string // this machine's has moved on
}

// next returns a channel that is closed at a change, which must be sure to come. It is called with in.mu held.
func (in *Inbox) next(c change) <-chan struct{} {
	if in.signals[c] == nil {
		in.signals[c] = make(chan struct{})
	}
	return in.signals[c]
}

// signal is called with in.mu held.
func (in *Inbox) signal(c change) {
	if waited := in.signals[c]; waited != nil {
		close(waited)
		delete(in.signals, c)
	}
}

// await returns once nothing is in the way. Obstacle returns the change that may remove what is, or nil.
func await(ctx context.Context, obstacle func() <-chan struct{}) error {
	for changed := obstacle(); changed != nil; changed = obstacle() {
		select {
		case <-changed:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return nil
}
