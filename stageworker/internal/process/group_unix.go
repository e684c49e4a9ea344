//go:build unix

package process

import (
	"errors"
	"io"
	"os"
	"os/exec"
	"syscall"
	"time"
)

// group is a program and all that it starts.
type group struct {
	id    int
	close func()
}

func startGroup(cmd *exec.Cmd) (*group, error) {
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	untie, err := startTied(cmd)
	if err != nil {
		return nil, err
	}
	return &group{id: cmd.Process.Pid, close: untie}, nil
}

func (g *group) terminate() { _ = syscall.Kill(-g.id, syscall.SIGTERM) }

func (g *group) kill() { _ = syscall.Kill(-g.id, syscall.SIGKILL) }

// hangUp makes drain stop waiting for whoever else holds the pipes.
func (g *group) hangUp(pipes ...*os.File) {
	for _, pipe := range pipes {
		_ = pipe.SetReadDeadline(time.Now())
	}
}

// maxPipeBytes is the most that a pipe can be set to hold without privilege.
const maxPipeBytes = 1 << 20

// drain copies a pipe to its end or, after hangUp, to the end of what is in it.
func drain(to io.Writer, pipe *os.File) error {
	if _, err := io.Copy(to, pipe); !errors.Is(err, os.ErrDeadlineExceeded) {
		return err
	}
	raw, err := pipe.SyscallConn()
	if err != nil {
		return err
	}
	// The pipe does not block, so one read takes all that is there, or fails if nothing is.
	rest, n := make([]byte, maxPipeBytes), 0
	if err := raw.Control(func(fd uintptr) { n, _ = syscall.Read(int(fd), rest) }); err != nil || n <= 0 {
		return err
	}
	_, err = to.Write(rest[:n])
	return err
}
