// Package process runs a program to its end, streaming its input and output, and leaves none of its
// processes behind when it is cancelled.
package process

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/stagebell/stagebell/internal/host"
	"github.com/stagebell/stagebell/internal/observe"
	"github.com/stagebell/stagebell/internal/secret"
)

const (
	tailBytes = 2 << 10
	// killAfter is how long a cancelled program has to tidy up.
	killAfter = 500 * time.Millisecond
	// linger is how long output is awaited from what a program left running.
	linger = 250 * time.Millisecond
)

// Program is one run of a program, with no shell.
type Program struct {
	// Args has the program first: a name on the PATH, or a path, which may be relative to Dir.
	Args []string
	// Dir is the working directory. Empty is this process's.
	Dir string
	// Env is added to this process's environment.
	Env []string
	// Inherits, if set, picks the variables of this process that the program gets. The others are unset.
	Inherits func(name string) bool
	// Secrets are masked in errors, as those of this process's environment are.
	Secrets secret.Set
	Stdin   io.Reader // the program need not read it all
	Stdout  io.Writer
	// Log, if set, gets each line of standard error, its secrets masked.
	Log func(line string)
	// Server is a program that outlasts calls. It is not counted among those that run at once, for whoever
	// waited for its place might wait for ever.
	Server bool
}

// CallEnv returns the variables that tell a program which call it serves.
func CallEnv(run, state string, attempt int, key string) []string {
	return []string{"STAGEBELL_RUN=" + run, "STAGEBELL_STATE=" + state, "STAGEBELL_ATTEMPT=" + strconv.Itoa(attempt), "STAGEBELL_KEY=" + key}
}

// Run returns nil if the program exits with status 0 and all of its output has been written.
// Another exit gives an error that ends with the tail of standard error, its secrets masked.
// If ctx ends, or Stdin or Stdout fails, the program's process group is ended and that is the error.
// Run waits for as long as the host has no room for the program.
func (p Program) Run(ctx context.Context) error {
	if err := context.Cause(ctx); err != nil {
		return err
	}
	if tracer := observe.Tracing(); tracer != nil {
		p.Env = append(tracer.Environment(ctx), p.Env...)
	}
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	if !p.Server {
		leave, err := host.Enter(ctx)
		if err != nil {
			return err
		}
		defer leave()
	}
	c, err := host.Open(ctx, p.start)
	if err != nil {
		return fmt.Errorf("cannot run %s: %w", p.Args[0], err)
	}
	defer c.close()

	go func() {
		// After a failed read the pipe stays open until the program is dead, or it would take part of
		// its input for the whole.
		from := &watchedReader{Reader: p.Stdin}
		_, _ = io.Copy(c.stdin, from)
		if from.err != nil {
			cancel(fmt.Errorf("the input: %w", from.err))
			return
		}
		c.stdin.Close()
	}()
	secrets := slices.Concat(p.Secrets, secret.Environment())
	tail := secrets.Tail(tailBytes)
	var stderr io.Writer = tail
	if p.Log != nil {
		lines := secrets.Lines(tailBytes, p.Log)
		defer lines.Close()
		stderr = io.MultiWriter(tail, lines)
	}
	var copying sync.WaitGroup
	copying.Go(func() { _ = drain(stderr, c.stderr) })
	copying.Go(func() {
		if err := drain(p.Stdout, c.stdout); err != nil {
			cancel(err)
		}
	})

	exited, ended := make(chan struct{}), make(chan struct{})
	stop := context.AfterFunc(ctx, func() {
		defer close(ended)
		c.group.terminate()
		select {
		case <-exited:
		case <-time.After(killAfter):
		}
		c.group.kill()
	})
	exit := c.cmd.Wait()
	close(exited)
	late := time.AfterFunc(linger, func() { c.group.hangUp(c.stdout, c.stderr) })
	copying.Wait()
	late.Stop()
	if !stop() {
		<-ended
		return context.Cause(ctx)
	}
	if exit == nil {
		return nil
	}
	if text := tail.String(); text != "" {
		return fmt.Errorf("%s: %w: %s", p.Args[0], exit, text)
	}
	return fmt.Errorf("%s: %w", p.Args[0], exit)
}

type watchedReader struct {
	io.Reader
	err error
}

func (r *watchedReader) Read(p []byte) (int, error) {
	n, err := r.Reader.Read(p)
	if err != nil && !errors.Is(err, io.EOF) {
		r.err = err
	}
	return n, err
}

// child is a started program, and this process's ends of its pipes. They are not left to os/exec, which
// either waits for every holder of a pipe or, with WaitDelay, cuts short the output of a slow writer.
type child struct {
	cmd                   *exec.Cmd
	group                 *group
	stdin, stdout, stderr *os.File
}

// start locks its goroutine to the thread, until the same goroutine closes the child: Linux ties a child's life to
// the thread that started it.
func (p Program) start() (*child, error) {
	dir, err := filepath.Abs(p.Dir)
	if err != nil {
		return nil, err
	}
	name := p.Args[0]
	if filepath.Base(name) != name && !filepath.IsAbs(name) {
		name = dir + string(filepath.Separator) + name
	}
	c := &child{cmd: exec.Command(name, p.Args[1:]...)}
	c.cmd.Dir = dir
	inherited := slices.DeleteFunc(c.cmd.Environ(), func(entry string) bool {
		name, _, _ := strings.Cut(entry, "=")
		return p.Inherits != nil && !p.Inherits(name)
	})
	c.cmd.Env = slices.Concat(inherited, p.Env)

	var stdin, stdout, stderr *os.File
	var errs [3]error
	stdin, c.stdin, errs[0] = os.Pipe()
	c.stdout, stdout, errs[1] = os.Pipe()
	c.stderr, stderr, errs[2] = os.Pipe()
	defer closeAll(stdin, stdout, stderr)
	runtime.LockOSThread()
	if err = cmp.Or(errs[:]...); err == nil {
		c.cmd.Stdin, c.cmd.Stdout, c.cmd.Stderr = stdin, stdout, stderr
		c.group, err = startGroup(c.cmd)
	}
	if err != nil {
		runtime.UnlockOSThread()
		closeAll(c.stdin, c.stdout, c.stderr)
		return nil, explain(err, name, dir)
	}
	return c, nil
}

func (c *child) close() {
	closeAll(c.stdin, c.stdout, c.stderr)
	c.group.close()
	runtime.UnlockOSThread()
}

func closeAll(files ...*os.File) {
	for _, f := range files {
		_ = f.Close()
	}
}

// explain says what to mend, where the system's own words would mislead.
func explain(err error, name, dir string) error {
	exists := func(path string) bool {
		_, err := os.Stat(path)
		return err == nil
	}
	switch {
	case !exists(dir):
		return fmt.Errorf("its folder %s does not exist", dir)
	case errors.Is(err, exec.ErrNotFound) && exists(filepath.Join(dir, name)):
		return fmt.Errorf("it is not found on the PATH (for the file in %s, write ./%s)", dir, name)
	case errors.Is(err, exec.ErrNotFound):
		return errors.New("it is not found on the PATH (a command has no shell: give each argument as an item of its own)")
	case errors.Is(err, fs.ErrNotExist) && exists(name):
		return errors.New("the interpreter on its #! line is not found (or that line ends in CRLF)")
	case errors.Is(err, fs.ErrNotExist):
		return fmt.Errorf("%s is not found", filepath.Clean(name))
	case errors.Is(err, fs.ErrPermission):
		return fmt.Errorf("%s is not executable: permission denied", filepath.Clean(name))
	}
	return err
}
