package ram

import (
	"syscall"

	"github.com/KimMachineGun/automemlimit/memlimit"
)

var resourceLimits = []memlimit.Provider{resourceLimit(syscall.RLIMIT_DATA), resourceLimit(syscall.RLIMIT_AS)}

// mapped is about what these limits count and the heap cannot have: mostly threads' stacks, of 8 MiB each with cgo.
const mapped = 160 << 20

func resourceLimit(resource int) memlimit.Provider {
	return func() (uint64, error) {
		var limit syscall.Rlimit
		err := syscall.Getrlimit(resource, &limit)
		return limit.Cur - min(mapped, limit.Cur/2), err
	}
}
