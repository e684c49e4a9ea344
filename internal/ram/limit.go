// Package ram says how much of it this process may use.
package ram

import (
	"runtime/debug"
	"sync"

	"github.com/KimMachineGun/automemlimit/memlimit"
)

// Limit is the least of the host's memory, the limit of the process's control group, its own resource limits and GOMEMLIMIT.
// Call it before Go's soft limit is changed.
var Limit = sync.OnceValue(func() int64 {
	limit := uint64(debug.SetMemoryLimit(-1))
	for _, find := range append(resourceLimits, memlimit.FromCgroup, memlimit.FromSystem) {
		if found, err := find(); err == nil && found > 0 {
			limit = min(limit, found)
		}
	}
	return int64(limit)
})
