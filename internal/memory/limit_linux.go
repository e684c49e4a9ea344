package memory

import (
	"syscall"

	"github.com/KimMachineGun/automemlimit/memlimit"
)

var resourceLimits = []memlimit.Provider{resourceLimit(syscall.RLIMIT_DATA), resourceLimit(syscall.RLIMIT_AS)}

func resourceLimit(resource int) memlimit.Provider {
	return func() (uint64, error) {
		var limit syscall.Rlimit
		err := syscall.Getrlimit(resource, &limit)
		return limit.Cur, err
	}
}
