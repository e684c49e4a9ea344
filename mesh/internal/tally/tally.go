package tally

import (
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"slices"
	"sync"
	"time"

	"github.com/nats-io/nats-server/v2/server"
)

// Tally is the file of a store that is open. It is safe for concurrent use.
type Tally struct {
	file *os.File
	// shrinking is held from when a claim shrinks until that is on disk. It is taken before mu.
	shrinking sync.Mutex
	// counting is held over a count. It is taken before mu too.
	counting sync.Mutex

	mu      sync.Mutex
	entries []*entry // by slot; nil is a free one
	clock   uint64   // counts each beginning and end of a removal
}

type entry struct {
	name  string
	slot  int
	claim Claim
	// removals is how many are under way, and moved the clock when one last began or ended.
	removals int
	moved    uint64
	// seen is the stream's last message at the count before, if this server has been counted.
	seen    uint64
	counted bool
	// acked is the claim's Last from just before a count.
	acked uint64
}

// Open makes the file if it is missing.
func Open(path string) (*Tally, error) {
	file, err := os.OpenFile(path, os.O_RDWR|os.O_CREATE, 0o600)
	if err != nil {
		return nil, err
	}
	data, err := io.ReadAll(file)
	if err != nil {
		return nil, errors.Join(err, file.Close())
	}
	t := &Tally{file: file}
	for sector := range slices.Chunk(data, slotBytes) {
		var e *entry
		if name, claim := decode(sector); name != "" {
			e = &entry{name: name, slot: len(t.entries), claim: claim}
		}
		t.entries = append(t.entries, e)
	}
	return t, nil
}

// Close leaves the claims as they are.
func (t *Tally) Close() error { return t.file.Close() }

func (t *Tally) find(stream string) *entry {
	for _, e := range t.entries {
		if e != nil && e.name == stream {
			return e
		}
	}
	return nil
}

func (t *Tally) write(e *entry, claim Claim) error {
	if claim == e.claim {
		return nil
	}
	_, err := t.file.WriteAt(encode(e.name, claim), int64(e.slot)*slotBytes)
	if err == nil {
		e.claim = claim
	}
	return err
}

// Stored notes a message that has been acknowledged.
func (t *Tally) Stored(stream string, seq uint64) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if e := t.find(stream); e != nil && e.claim.Created != 0 { // else only its removals have been noted
		claim := e.claim
		claim.Last = max(claim.Last, seq)
		_ = t.write(e, claim) // the smaller claim holds too
	}
}

// Removing returns once any of a stream's messages from one sequence through another may be removed. Done is to be
// called when no more of them will be.
func (t *Tally) Removing(stream string, from, through uint64) (done func(), err error) {
	return t.shrink(stream, func(claim *Claim) {
		claim.Subjects = 0
		switch {
		case through == Any:
			claim.Holes = Any
		case from <= claim.Floor+1:
			claim.Floor = max(claim.Floor, through)
		case claim.Holes != Any:
			claim.Holes += through - from + 1
		}
	})
}

// Deleting is [Tally.Removing] for the stream itself.
func (t *Tally) Deleting(stream string) (done func(), err error) {
	return t.shrink(stream, func(claim *Claim) { claim.MayVanish = true })
}

func (t *Tally) shrink(stream string, change func(*Claim)) (done func(), err error) {
	t.shrinking.Lock()
	defer t.shrinking.Unlock()
	t.mu.Lock()
	t.clock++
	e := t.find(stream)
	if e == nil { // a claim that is made meanwhile must allow for it
		e = t.add(stream)
	}
	before, claim := e.claim, e.claim
	if e.claim.Created != 0 {
		change(&claim)
	}
	e.removals++
	e.moved = t.clock
	err = t.write(e, claim)
	t.mu.Unlock()
	if err == nil && claim != before {
		err = t.file.Sync()
	}
	return sync.OnceFunc(func() {
		t.mu.Lock()
		defer t.mu.Unlock()
		t.clock++
		e.removals--
		e.moved = t.clock
	}), err
}

func (t *Tally) add(stream string) *entry {
	e := &entry{name: stream, slot: slices.Index(t.entries, nil)}
	if e.slot < 0 {
		e.slot, t.entries = len(t.entries), append(t.entries, nil)
	}
	t.entries[e.slot] = e
	return e
}

// ErrShort reports a stream that holds less than is claimed, as when the server has come upon a block that is cut short.
var ErrShort = errors.New("has lost messages")

// Believe has the next count taken as it is. It is for a server whose files have just been checked.
func (t *Tally) Believe() {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, e := range t.entries {
		if e != nil {
			e.counted = false
		}
	}
}

// Count renews the claims from a list of all streams, but for those that have had a removal since it was asked for.
// A stream that falls short keeps its claim.
func (t *Tally) Count(list func() ([]server.StreamDetail, error)) error {
	t.counting.Lock()
	defer t.counting.Unlock()
	t.mu.Lock()
	asked := t.clock
	for _, e := range t.entries {
		if e != nil {
			e.acked = e.claim.Last
		}
	}
	t.mu.Unlock()
	now := time.Now()
	streams, err := list()
	if err != nil {
		return err
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	quiet := func(e *entry) bool { return e.removals == 0 && e.moved <= asked }
	synced := map[string]bool{}
	for _, stream := range streams {
		if stream.Config.Storage != server.FileStorage || stream.Config.PersistMode == server.AsyncPersistMode {
			continue
		}
		synced[stream.Name] = true
		e := t.find(stream.Name)
		if e == nil {
			e = t.add(stream.Name)
		}
		switch {
		case !quiet(e):
		case e.short(stream):
			err = errors.Join(err, fmt.Errorf("stream %s %w", stream.Name, ErrShort))
		default:
			err = errors.Join(err, t.write(e, e.recount(stream, now)))
		}
	}
	for i, e := range t.entries {
		if e != nil && !synced[e.name] && quiet(e) {
			_, failure := t.file.WriteAt(make([]byte, slotBytes), int64(i)*slotBytes)
			t.entries[i], err = nil, errors.Join(err, failure)
		}
	}
	return err
}

func (e *entry) short(stream server.StreamDetail) bool {
	config, state, claim := stream.Config, stream.State, e.claim
	switch {
	case !e.counted || claim.Created != stream.Created.UnixNano():
		return false
	case state.LastSeq < e.acked:
		return true
	case claim.Holes == Any || RemovesAnywhere(config) || config.MaxAge > 0 || config.Discard == server.DiscardOld && max(config.MaxBytes, config.MaxMsgs) > 0:
		return false
	case config.MaxMsgsPer == 1:
		return uint64(state.NumSubjects) < claim.Subjects
	}
	return state.LastSeq > claim.Floor+claim.Holes+state.Msgs
}

// RemovesAnywhere reports whether a stream's settings let messages go unasked, other than its oldest and
// those that the next of their subject replaces.
func RemovesAnywhere(config *server.StreamConfig) bool {
	return config.Retention != server.LimitsPolicy || config.AllowMsgTTL || config.AllowMsgSchedules || config.Mirror != nil ||
		config.MaxMsgsPer > 1 && config.MaxMsgsPer < math.MaxInt32
}

func (e *entry) recount(stream server.StreamDetail, now time.Time) Claim {
	state := stream.State
	claim := Claim{
		Created: stream.Created.UnixNano(), Floor: max(state.FirstSeq, 1) - 1, Last: state.LastSeq,
		Subjects: uint64(state.NumSubjects), Counted: state.LastSeq, Oldest: state.FirstTime.UnixNano(),
	}
	claim.Holes = state.LastSeq - min(claim.Floor+state.Msgs, state.LastSeq)
	same := claim.Created == e.claim.Created
	if state.Msgs == 0 {
		claim.Oldest = now.Truncate(time.Minute).UnixNano()
	}
	if !same {
		e.seen = 0
	}
	// A batch shows before it is synced, so a stream that takes batches is believed one count late.
	if stream.Config.AllowAtomicPublish {
		claim.Last = min(e.seen, state.LastSeq)
	}
	switch {
	case same && e.counted:
		claim.Last = max(claim.Last, e.claim.Last)
	case same: // a loss that has been accepted is no longer one
		claim.Last = max(claim.Last, min(e.claim.Last, state.LastSeq))
	}
	e.seen, e.counted = state.LastSeq, true
	return claim
}
