package reducer

import (
	"errors"
	"slices"

	"github.com/stagebell/stagebell/internal/stored"
)

// A run reads each message of the inbox once. A leader may die before it has kept a refusal, so the run also
// knows which of the latest it has taken, and refuses the others again.
const recentAnswers = 32

var errRefusedBefore = errors.New("the answer has been refused already: see the run's history")

func (r *Run) hasRead(place stored.Place) bool {
	return !place.IsZero() && place.Stream == r.Inbox.Stream && place.Seq <= r.Inbox.Seq
}

// hasRefused reports whether the run has read a message, and is known not to have taken it.
func (r *Run) hasRefused(place stored.Place) bool {
	return r.hasRead(place) && len(r.InboxTaken) > 0 && place.Seq > r.InboxTaken[0] && !slices.Contains(r.InboxTaken, place.Seq)
}

// read moves on to an answer's place, if it has one.
func (r *Fold) read(place stored.Place) {
	switch {
	case place.IsZero():
		return
	case place.Stream != r.Inbox.Stream:
		r.InboxTaken = []uint64{0} // every answer that is taken after the first entry is listed
	case r.InboxTaken == nil: // format 1 has not said
		r.InboxTaken = []uint64{r.Inbox.Seq}
	}
	r.Inbox = place
}

// took notes that an answer which has been read has taken effect, here or in a descendant.
func (r *Fold) took(place stored.Place) {
	if r.hasRefused(place) {
		i, _ := slices.BinarySearch(r.InboxTaken, place.Seq)
		r.InboxTaken = slices.Insert(r.InboxTaken, i, place.Seq)
		r.InboxTaken = r.InboxTaken[max(len(r.InboxTaken)-recentAnswers, 0):]
	}
}
