//go:build !linux

package ram

import "github.com/KimMachineGun/automemlimit/memlimit"

var resourceLimits []memlimit.Provider
