package process

import (
	"io"
	"os"
	"os/exec"
	"syscall"

	"golang.org/x/sys/windows"
)

// group is a program and all that it starts: a job object.
type group struct {
	job    windows.Handle
	leader *os.Process
}

func startGroup(cmd *exec.Cmd) (*group, error) {
	job, err := windows.CreateJobObject(nil, nil)
	if err != nil {
		return nil, err
	}
	// Ctrl-C is for the worker, which drains.
	cmd.SysProcAttr = &syscall.SysProcAttr{CreationFlags: windows.CREATE_NEW_PROCESS_GROUP}
	if err := cmd.Start(); err != nil {
		_ = windows.CloseHandle(job)
		return nil, err
	}
	// This fails for a program that has exited already.
	_ = cmd.Process.WithHandle(func(process uintptr) { _ = windows.AssignProcessToJobObject(job, windows.Handle(process)) })
	return &group{job: job, leader: cmd.Process}, nil
}

func (g *group) terminate() { g.kill() }

func (g *group) kill() {
	_ = windows.TerminateJobObject(g.job, 1)
	_ = g.leader.Kill()
}

// hangUp ends whoever else holds the pipes, since reading one cannot be given a deadline.
func (g *group) hangUp(...*os.File) { g.kill() }

func (g *group) close() { _ = windows.CloseHandle(g.job) }

func drain(to io.Writer, pipe *os.File) error {
	_, err := io.Copy(to, pipe)
	return err
}
