package reducer

import (
	"crypto/sha256"
	"encoding/binary"
	"slices"

	"github.com/stagebell/stagebell/internal/refs"
	"github.com/stagebell/stagebell/schemas"
)

// A run knows every request that it has taken, by a digest. The newest are in its record. The rest are in
// sorted blocks that are merged as they grow, so that neither a look nor a new one costs more than a logarithm.
const (
	recentRequests = 32
	digestBytes    = 8
)

func requestDigest(request string) uint64 {
	sum := sha256.Sum256([]byte(request))
	return binary.BigEndian.Uint64(sum[:])
}

func (r *Run) knowsRequest(request uint64) bool {
	return slices.Contains(r.Requests, request) ||
		slices.ContainsFunc(r.OlderRequests, func(block schemas.Ref) bool { return r.blockHas(block, request) })
}

func (r *Run) blockHas(block schemas.Ref, request uint64) bool {
	const perPart = schemas.PartBytes / digestBytes
	var part []byte
	loaded := -1
	for low, high := 0, int(block.Size/digestBytes); low < high; {
		middle := (low + high) / 2
		if middle/perPart != loaded {
			var err error
			loaded = middle / perPart
			if part, err = refs.Part(block, r.values.part, loaded); err != nil {
				return false // a failure to read has voided the revision
			}
		}
		switch found := binary.BigEndian.Uint64(part[middle%perPart*digestBytes:]); {
		case found == request:
			return true
		case found < request:
			low = middle + 1
		default:
			high = middle
		}
	}
	return false
}

func (r *Fold) keepRequest(request uint64) {
	r.Requests, r.changed = append(r.Requests, request), true
	if len(r.Requests) < recentRequests {
		return
	}
	all := r.Requests
	for n := len(r.OlderRequests); n > 0 && r.OlderRequests[n-1].Size <= int64(len(all)*digestBytes); n-- {
		block, _ := refs.Bytes(r.OlderRequests[n-1], r.values.part) // as in blockHas
		for packed := range slices.Chunk(block, digestBytes) {
			all = append(all, binary.BigEndian.Uint64(packed))
		}
		r.OlderRequests = r.OlderRequests[:n-1]
	}
	slices.Sort(all)
	block := make([]byte, 0, len(all)*digestBytes)
	for _, request := range all {
		block = binary.BigEndian.AppendUint64(block, request)
	}
	r.Requests, r.OlderRequests = nil, append(r.OlderRequests, *r.values.put(block, schemas.FormatBlob))
}
