//go:build !linux

package memory

import "github.com/KimMachineGun/automemlimit/memlimit"

var resourceLimits []memlimit.Provider
