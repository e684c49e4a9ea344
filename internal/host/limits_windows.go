package host

import "math"

// limits gives none: Windows bounds handles and processes only by memory.
func limits() (files, tasks int) { return math.MaxInt32, math.MaxInt32 }
