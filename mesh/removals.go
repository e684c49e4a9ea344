package mesh

import (
	"cmp"
	"encoding/json"
	"strings"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/stagebell/stagebell/internal/topology"
	"github.com/stagebell/stagebell/mesh/internal/tally"
	"github.com/stagebell/stagebell/subjects"
)

// ownInbox begins the coordinator's reply subjects.
const ownInbox = "_INBOX.coordinator"

// hearRemovals tells the tally of what other programs ask the server to remove, such as a restore or the nats CLI.
func (h *host) hearRemovals(nc *nats.Conn) error {
	const takes = 5 * time.Second
	anything := func(stream string) (func(), error) { return h.Removing(stream, 0, tally.Any) }
	for call, note := range map[string]func(string) (func(), error){"PURGE": anything, "MSG.DELETE": anything, "UPDATE": anything, "DELETE": h.Deleting} {
		prefix := topology.JetStream("") + "STREAM." + call + "."
		_, err := nc.Subscribe(prefix+"*", func(msg *nats.Msg) {
			if !strings.HasPrefix(msg.Reply, ownInbox) {
				done, _ := note(strings.TrimPrefix(msg.Subject, prefix)) // the server goes ahead in any case
				time.AfterFunc(takes, done)
			}
		})
		if err != nil {
			return err
		}
	}
	return nc.Flush()
}

// hearRestores lets the bucket and the archive vanish for as long as a restore holds the leader's lease. To hear of the deletion
// itself may be too late: the server can be half way through it when the process is killed.
func (h *host) hearRestores(nc *nats.Conn, namespace string) error {
	ns, err := subjects.Parse(namespace)
	if err != nil {
		return err
	}
	var ends []func()
	_, err = nc.Subscribe(topology.Meta(ns, "leader"), func(msg *nats.Msg) {
		var seat struct { // as the coordinator's election writes it
			Holder    string
			Restoring bool
		}
		_ = json.Unmarshal(msg.Data, &seat) // what cannot be read frees the seat
		if seat.Restoring {
			for _, stream := range []string{topology.RunStream(ns), topology.ArchiveStream(ns)} {
				done, _ := h.Deleting(stream) // the restore goes ahead in any case
				ends = append(ends, done)
			}
		} else if seat.Holder == "" { // a deposed leader's last renewal is heard too, though it is refused
			for _, done := range ends {
				done()
			}
			ends = nil
		}
	})
	return cmp.Or(err, nc.Flush())
}
