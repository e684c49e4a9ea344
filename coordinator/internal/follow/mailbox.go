package follow

import (
	"sync"

	"github.com/nats-io/nats.go"
)

// What is past these bounds is dropped, and made up for: revisions from the store, and text by a reset.
const (
	unreadRevisions = 16 << 10
	unreadBytes     = 5 << 20 // a worker's longest reset
)

type revision struct {
	run string
	seq uint64
}

// mailbox holds what a follower has yet to deal with. Whoever fills it never waits. It starts a goroutine only when there
// is work, since the garbage collector would have to go through thousands that wait.
type mailbox struct {
	work func()

	mu sync.Mutex
	// busy is set until work has been told that there is no more.
	busy, more bool
	revisions  []revision
	doubtful   bool // some revisions may be missing
	tokens     [][]byte
	size       int
	dropped    bool // some tokens are
}

// rouse is called with mu held.
func (b *mailbox) rouse() {
	b.more = b.busy
	if !b.busy {
		b.busy = true
		go b.work()
	}
}

func (b *mailbox) wake() {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.rouse()
}

// hasMore reports whether anything has come since it was last asked. If not, work must return.
func (b *mailbox) hasMore() bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.busy, b.more = b.more, false
	return b.busy
}

func (b *mailbox) putRevision(r revision) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.doubtful = b.doubtful || len(b.revisions) == unreadRevisions; !b.doubtful {
		b.revisions = append(b.revisions, r)
	}
	b.rouse()
}

func (b *mailbox) doubt() {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.doubtful = true
	b.rouse()
}

func (b *mailbox) putToken(msg *nats.Msg) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.size > unreadBytes {
		b.dropped = true
	} else if len(msg.Data) > 0 {
		b.tokens, b.size = append(b.tokens, msg.Data), b.size+len(msg.Data)
	}
	b.rouse()
}

func (b *mailbox) takeRevisions() (revisions []revision, doubtful bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	revisions, doubtful, b.revisions, b.doubtful = b.revisions, b.doubtful, nil, false
	return revisions, doubtful
}

func (b *mailbox) takeTokens() (tokens [][]byte, dropped bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	tokens, dropped, b.tokens, b.size, b.dropped = b.tokens, b.dropped, nil, 0, false
	return tokens, dropped
}
