package follow

import (
	"context"

	"github.com/stagebell/stagebell/internal/engine/reducer"
	"github.com/stagebell/stagebell/internal/store"
	"github.com/stagebell/stagebell/schemas"
)

// mostJoined is how many of the runs that are open already a reader with [Request.Now] hears from. The nearest come first.
const mostJoined = 200

// joinNow takes the open calls and children from the newest records, in place of the history that has named them.
func (f *follower) joinNow(ctx context.Context, top store.Revision) error {
	f.status, f.merging = top.Record.Status, true
	for revisions := []store.Revision{top}; len(revisions) > 0; revisions = revisions[1:] {
		record := revisions[0].Record
		r := f.runs[record.ID]
		r.read, r.events, r.ended = revisions[0].Seq, record.Seq, record.Status.Ended()
		for i := range record.Calls {
			if c := &record.Calls[i]; c.N != 0 && !c.Child {
				sent := reducer.Address(record, []schemas.Event{{Type: schemas.EventDelegate, State: record.State, Agent: c.Callee, Call: record.Token(c)}})
				if err := f.open(r, &sent[0], false, false); err != nil {
					return err
				}
			}
		}
		for _, child := range reducer.Children(record) {
			if len(f.runs) >= mostJoined || f.runs[child.ID] != nil {
				continue
			}
			f.runs[child.ID] = &run{id: child.ID, read: r.read}
			var newest store.Revision
			err := f.hub.read(ctx, func(ctx context.Context) (err error) {
				newest, err = f.hub.Store.Newest(ctx, child.ID)
				return err
			})
			if err != nil {
				return err
			} else if newest.Record != nil {
				revisions = append(revisions, newest)
			}
		}
	}
	return nil
}
