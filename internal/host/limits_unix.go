//go:build unix

package host

import (
	"math"

	"golang.org/x/sys/unix"
)

func rlimit(resource int) int {
	var limit unix.Rlimit
	if err := unix.Getrlimit(resource, &limit); err != nil {
		return math.MaxInt32
	}
	return int(min(limit.Cur, math.MaxInt32))
}
