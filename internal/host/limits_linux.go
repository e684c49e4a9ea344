package host

import (
	"os"
	"path"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

// limits gives the most open files, and the most processes and threads.
func limits() (files, tasks int) {
	tasks = rlimit(unix.RLIMIT_NPROC)
	// A container's limit, and systemd's TasksMax, are those of the control group or of one above it.
	groups, _ := os.ReadFile("/proc/self/cgroup")
	_, group, _ := strings.Cut("\n"+string(groups), "\n0::")
	group, _, _ = strings.Cut(group, "\n")
	for dir := path.Join("/sys/fs/cgroup", group); strings.HasPrefix(dir, "/sys/fs/cgroup"); dir = path.Dir(dir) {
		text, _ := os.ReadFile(dir + "/pids.max")
		if most, err := strconv.Atoi(strings.TrimSpace(string(text))); err == nil {
			tasks = min(tasks, most)
		}
	}
	return rlimit(unix.RLIMIT_NOFILE), tasks
}
