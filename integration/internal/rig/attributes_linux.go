package rig

import "syscall"

// attributes has a process die with the test binary, which runs no cleanup if it times out.
func attributes() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGKILL}
}
