//go:build unix && !linux

package host

import "golang.org/x/sys/unix"

// limits gives the most open files, and the most processes.
func limits() (files, tasks int) { return rlimit(unix.RLIMIT_NOFILE), rlimit(unix.RLIMIT_NPROC) }
