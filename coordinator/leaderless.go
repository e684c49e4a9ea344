package coordinator

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"time"

	"github.com/nats-io/nats.go/jetstream"
)

// mendQueues removes an agent's queue that stays without a leader, and ends the term so that the next
// makes it again. A queue's consumer lives in memory, and replicas that have restarted empty elect nobody
// until all are back: two nodes of three would otherwise hand out no work.
func (l *leader) mendQueues() {
	var suspects []string
	// The two looks span more than an election, since each waits 4 s for a consumer that is silent.
	for l.sleep(3 * time.Second) {
		silent := l.silentQueues()
		suspects = slices.DeleteFunc(suspects, func(name string) bool { return !slices.Contains(silent, name) })
		if len(suspects) == 0 {
			suspects = silent
			continue
		}
		for _, name := range suspects {
			// It takes a leader to reply. If this is lost, the next term finds the same.
			_ = l.nc.Publish("$JS.API.CONSUMER.DELETE."+l.ns.SummonStream()+"."+name, nil)
		}
		l.end(fmt.Errorf("the queues %v have no leader", suspects))
	}
}

// silentQueues names the consumers that the cluster knows of and cannot reach, as far as it can list them.
func (l *leader) silentQueues() (names []string) {
	for offset := 0; ; {
		ctx, cancel := context.WithTimeout(l.ctx, 10*time.Second)
		reply, err := l.nc.RequestWithContext(ctx, "$JS.API.CONSUMER.LIST."+l.ns.SummonStream(), fmt.Appendf(nil, `{"offset":%d}`, offset))
		cancel()
		var page struct {
			Total, Limit int
			Missing      []string
			Error        *jetstream.APIError
		}
		if err != nil || json.Unmarshal(reply.Data, &page) != nil || page.Error != nil {
			return names
		}
		if names, offset = append(names, page.Missing...), offset+page.Limit; page.Limit == 0 || offset >= page.Total {
			return names
		}
	}
}
