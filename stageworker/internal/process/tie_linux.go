package process

import (
	"os/exec"
	"syscall"

	"golang.org/x/sys/unix"
)

// startTied starts cmd so that its process group is killed if this process dies before untie is called.
//
// The parent-death signal reaches only the program itself. For the rest of its group there is a pipe
// that only this process holds: when either end closes, the kernel signals the other end's owner.
// The group can be made the owner only once it exists, so a death in that moment spares the program's children.
func startTied(cmd *exec.Cmd) (untie func(), err error) {
	var ends [2]int
	if err := unix.Pipe2(ends[:], unix.O_CLOEXEC); err != nil {
		return nil, err
	}
	set := func(what, value int) {
		for _, end := range ends {
			_, _ = unix.FcntlInt(uintptr(end), what, value) // if not, the parent-death signal still holds
		}
	}
	untie = func() {
		set(unix.F_SETFL, 0)
		for _, end := range ends {
			_ = unix.Close(end)
		}
	}
	cmd.SysProcAttr.Pdeathsig = syscall.SIGKILL
	if err := cmd.Start(); err != nil {
		untie()
		return nil, err
	}
	set(unix.F_SETOWN, -cmd.Process.Pid)
	set(unix.F_SETSIG, int(unix.SIGKILL))
	set(unix.F_SETFL, unix.O_ASYNC)
	return untie, nil
}
