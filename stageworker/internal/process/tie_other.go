//go:build unix && !linux

package process

import "os/exec"

// startTied only starts cmd: these systems cannot tie a process's life to its parent's.
func startTied(cmd *exec.Cmd) (untie func(), err error) { return func() {}, cmd.Start() }
