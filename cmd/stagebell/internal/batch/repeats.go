package batch

import "encoding/binary"

type digest [16]byte

const slotBytes = len(digest{}) + 8

// repeats counts equal rows. It is a hash table on disk, so that a longer file takes no more memory.
type repeats struct {
	*scratch
	slots uint64
}

// newRepeats has room for that many calls of count.
func newRepeats(rows int) (*repeats, error) {
	file, err := newScratch()
	if err != nil {
		return nil, err
	}
	r := &repeats{file, 2*uint64(rows) + 1}
	if err := file.Truncate(int64(r.slots) * int64(slotBytes)); err != nil {
		file.discard()
		return nil, err
	}
	return r, nil
}

// count returns how often it has been called with this digest before.
func (r *repeats) count(d digest) (uint64, error) {
	var slot [slotBytes]byte
	for i := binary.BigEndian.Uint64(d[:]) % r.slots; ; i = (i + 1) % r.slots {
		at := int64(i) * int64(slotBytes)
		if _, err := r.ReadAt(slot[:], at); err != nil {
			return 0, err
		}
		if n := binary.BigEndian.Uint64(slot[len(d):]); n == 0 || digest(slot[:]) == d {
			_, err := r.WriteAt(binary.BigEndian.AppendUint64(d[:], n+1), at)
			return n, err
		}
	}
}
