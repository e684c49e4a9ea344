package stageworker

import (
	"bytes"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"sync"

	"github.com/stagebell/stagebell/internal/codec"
	"github.com/stagebell/stagebell/internal/protocol"
	"github.com/stagebell/stagebell/internal/upload"
	"github.com/stagebell/stagebell/schemas"
)

const (
	// inlineEntry leaves room in a part for the rest of its entry.
	inlineEntry = schemas.PartBytes - 1<<10
	// A worker keeps the journals of calls that suspend, if they have leastKept parts, within journalCacheBytes.
	leastKept, journalCacheBytes = 16, 32 << 20
)

// journal is a delivery's place in its call's checkpoints, which are the parts of one stored value.
type journal struct {
	mu      sync.Mutex
	counted bool
	earlier int // entries from before this delivery
	own     int
	// outdated means that the earlier entries were saved for an input that a retry has since replaced.
	outdated bool
}

// Checkpoint appends an entry to the call's journal, and returns once it is on disk. Save what is new
// since the last entry, not all again. An error means stop: return it. It is safe for concurrent use,
// and still works in the second that a handler has to notice its timeout.
func (c *Call) Checkpoint(data []byte) error {
	d := c.delivery
	if d == nil {
		return nil
	}
	j := &d.journal
	j.mu.Lock()
	defer j.mu.Unlock()
	if !j.counted {
		if _, err := d.earlierEntries(); err != nil {
			return err
		}
	}
	if err := d.putEntry(j.earlier+j.own, data); err != nil {
		return fmt.Errorf("saving a checkpoint: %w", err)
	}
	j.own++
	return nil
}

// Checkpoints returns, oldest first, the entries that earlier workers, attempts and turns of this call
// saved: those with the same Run and Key. The first to hold a call has none, and asks nobody. Nor are there
// any once `stagebell retry` has given the call another input or objective.
func (c *Call) Checkpoints() ([][]byte, error) {
	d := c.delivery
	if d == nil {
		return nil, nil
	}
	d.journal.mu.Lock()
	defer d.journal.mu.Unlock()
	entries, err := d.earlierEntries()
	if err != nil || d.journal.outdated {
		return nil, err
	}
	var saved [][]byte
	for i, entry := range entries {
		if entry.Anew {
			saved = nil
		}
		if entry.Ref != nil {
			if entry.Data, err = io.ReadAll(upload.Open(*entry.Ref, d.get)); err != nil {
				return nil, fmt.Errorf("reading checkpoint %d: %w", i+1, err)
			}
		}
		saved = append(saved, entry.Data)
	}
	return saved, nil
}

func (d *delivery) journalID() string { return protocol.JournalID(d.call.Run, d.call.Key) }

func (d *delivery) inputHash() []byte {
	sum := sha256.Sum256(codec.Pack([]*schemas.Value{&d.call.Summon.Input, d.call.Summon.Objective}))
	return sum[:16]
}

// outdates reports whether a retry has changed what the call is asked since an entry was saved. From one turn to
// the next that may change too, but the turns are one piece of work.
func (d *delivery) outdates(last protocol.JournalEntry) bool {
	return d.call.Retried && d.call.Turn <= 1 && last.Input != nil && !bytes.Equal(last.Input, d.inputHash())
}

// earlierEntries is called with the journal's lock held.
func (d *delivery) earlierEntries() ([]protocol.JournalEntry, error) {
	j := &d.journal
	if first := !d.again && !d.call.Retried && d.call.Attempt <= 1 && d.call.Turn <= 1 && d.call.Resumed == 0; first {
		j.counted = true
	}
	parts, err := d.earlierParts()
	if err != nil {
		return nil, fmt.Errorf("reading checkpoint %d: %w", len(parts)+1, err)
	}
	entries := make([]protocol.JournalEntry, len(parts))
	for i, part := range parts {
		if err = codec.Unpack(part, &entries[i]); entries[i].V > schemas.Version {
			err = newer("checkpoint", entries[i].V)
		}
		if err != nil {
			return nil, fmt.Errorf("reading checkpoint %d: %w", i+1, err)
		}
	}
	if !j.counted {
		j.counted, j.earlier = true, len(entries)
		j.outdated = len(entries) > 0 && d.outdates(entries[len(entries)-1])
	}
	return entries, nil
}

// earlierParts asks the mesh only for those that the worker has not kept, or a call would cost the square of its
// suspensions in requests. With an error, it returns those before the one at fault.
func (d *delivery) earlierParts() (parts [][]byte, _ error) {
	j := &d.journal
	if !j.counted {
		parts = d.keptParts()
	}
	for !j.counted || len(parts) < j.earlier {
		part, err := d.get(d.journalID(), len(parts))
		if errors.Is(err, schemas.ErrNoValue) && !j.counted {
			break
		} else if err != nil {
			return parts, err
		}
		parts = append(parts, part)
	}
	if d.call.Resumed > 0 && len(parts) >= leastKept {
		d.q.w.journals.Put(d.journalID(), codec.Pack(parts))
	}
	return parts, nil
}

// keptParts returns none if the mesh has not got the last of them, as after a restore. That part names its holder,
// so it vouches for those before it.
func (d *delivery) keptParts() (parts [][]byte) {
	kept, found := d.q.w.journals.Get(d.journalID())
	if !found || codec.Unpack(kept, &parts) != nil {
		return nil
	}
	if last, err := d.get(d.journalID(), len(parts)-1); err != nil || !bytes.Equal(last, parts[len(parts)-1]) {
		return nil
	}
	return parts
}

func (d *delivery) putEntry(place int, data []byte) error {
	const most = schemas.MaxBlobBytes / schemas.PartBytes
	if place >= most {
		return Final(fmt.Errorf("a call may save at most %d", most))
	}
	entry := protocol.JournalEntry{V: schemas.Version, Holder: d.holder, Data: data, Input: d.inputHash(), Anew: d.journal.outdated && d.journal.own == 0}
	if len(data) > inlineEntry {
		to := d.uploader(d.untimed, 0, true)
		_, _ = to.Write(data) // Finish reports a failure
		value, err := to.Finish()
		if err != nil {
			return err
		}
		entry.Data, entry.Ref = nil, value.Ref
	}
	reply, err := d.request(d.untimed, &protocol.Write{Op: protocol.OpPut, ID: d.journalID(), Part: place, Bytes: codec.Pack(&entry)})
	if reply.Verdict == protocol.VerdictInvalid {
		d.q.mu.Lock()
		defer d.q.mu.Unlock()
		d.stop(errOvertaken)
		return errOvertaken
	}
	return err
}
