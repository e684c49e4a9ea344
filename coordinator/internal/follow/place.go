package follow

import (
	"cmp"
	"fmt"
	"hash/fnv"

	"github.com/stagebell/stagebell/internal/codec"
	"github.com/stagebell/stagebell/internal/protocol"
	"github.com/stagebell/stagebell/schemas"
)

// Place is how far a reader has come. As text it is an event's id.
type Place struct {
	// Epoch stands for the bucket and the run's life. A restore makes a new bucket, and may move revisions.
	Epoch uint64
	// Revision is a sequence of the bucket, and Item counts what that has given.
	Revision uint64
	Item     int
}

const placeFormat = "%x-%d-%d"

func (p Place) String() string { return fmt.Sprintf(placeFormat, p.Epoch, p.Revision, p.Item) }

// ParsePlace is the inverse of [Place.String]. The empty text is the place before any.
func ParsePlace(id string) (p Place, _ error) {
	if _, err := fmt.Sscanf(id, placeFormat, &p.Epoch, &p.Revision, &p.Item); id != "" && (err != nil || p.String() != id) {
		return Place{}, protocol.Errorf(schemas.CodeInvalid, "%q is not the id of an event", codec.Cut(id, 60))
	}
	return p, nil
}

func (p Place) after(other Place) bool {
	return cmp.Or(cmp.Compare(p.Revision, other.Revision), cmp.Compare(p.Item, other.Item)) > 0
}

func epochOf(bucket, run schemas.Time) uint64 {
	sum := fnv.New64a()
	fmt.Fprint(sum, int64(bucket), int64(run))
	return sum.Sum64()
}
