//go:build unix

package main

import (
	"net"
	"os"
	"os/exec"
	"regexp"
	"strconv"
	"syscall"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/rogpeppe/go-internal/testscript"

	"github.com/stagebell/stagebell/internal/natstest"
)

// patience only keeps a broken test from hanging.
const patience = time.Minute

func TestMain(m *testing.M) { testscript.Main(m, map[string]func(){"stagebell": main}) }

// TestScripts runs testdata/*.txtar. Besides testscript's own commands, they have:
//
//	status N ARGS...   run stagebell, and expect that exit status
//	spawn NAME ARGS... start stagebell, with all that it prints going to NAME.log
//	await FILE REGEXP  wait for a match; each named group sets a variable
//	mark FILE          have await pass over what the file holds now
//	signal NAME SIG    send INT, TERM or KILL
//	ended NAME N       wait for it to exit with that status; -1 is a kill
//	nats               start a bare server, at $BARE_URL
//	publish SUBJ TEXT  publish on that server
func TestScripts(t *testing.T) {
	testscript.Run(t, testscript.Params{
		Dir:                 "testdata",
		RequireExplicitExec: true,
		Setup: func(env *testscript.Env) error {
			// Until a script names a server, its commands find only this one, which hangs up.
			deaf, err := net.Listen("tcp", "127.0.0.1:0")
			if err != nil {
				return err
			}
			env.Defer(func() { deaf.Close() })
			go func() {
				for conn, err := deaf.Accept(); err == nil; conn, err = deaf.Accept() {
					conn.Close()
				}
			}()
			env.Setenv("NATS_URL", "nats://"+deaf.Addr().String())
			env.Setenv("XDG_STATE_HOME", env.WorkDir+"/state")
			env.Setenv("XDG_CONFIG_HOME", env.WorkDir+"/config")
			env.Values[spawnedKey{}] = map[string]*process{}
			env.Values[marksKey{}] = map[string]int{}
			return nil
		},
		Cmds: map[string]func(*testscript.TestScript, bool, []string){
			"status": status, "spawn": spawn, "await": await, "signal": sendSignal, "ended": ended, "publish": publish,
			"mark": func(ts *testscript.TestScript, _ bool, args []string) { marks(ts)[args[0]] = len(ts.ReadFile(args[0])) },
			"nats": func(ts *testscript.TestScript, _ bool, _ []string) {
				ts.Setenv("BARE_URL", natstest.Server(t).ClientURL())
			},
		},
	})
}

func status(ts *testscript.TestScript, _ bool, args []string) {
	got := 0
	if err := ts.Exec("stagebell", args[1:]...); err != nil {
		exited, ok := err.(*exec.ExitError) //nolint:errorlint // it is never wrapped
		if !ok {
			ts.Fatalf("%v", err)
		}
		got = exited.ExitCode()
	}
	if strconv.Itoa(got) != args[0] {
		ts.Fatalf("the exit status is %d, want %s", got, args[0])
	}
}

type spawnedKey struct{}

type process struct {
	*exec.Cmd
	done chan struct{}
}

func spawned(ts *testscript.TestScript) map[string]*process {
	return ts.Value(spawnedKey{}).(map[string]*process)
}

func spawn(ts *testscript.TestScript, _ bool, args []string) {
	log, err := os.Create(ts.MkAbs(args[0] + ".log"))
	ts.Check(err)
	defer log.Close()
	p := &process{exec.Command("stagebell", args[1:]...), make(chan struct{})}
	p.Dir, p.Stdout, p.Stderr = ts.MkAbs("."), log, log
	for _, name := range []string{"PATH", "NATS_URL", "XDG_STATE_HOME", "XDG_CONFIG_HOME", "GOCOVERDIR", "GORACE"} {
		p.Env = append(p.Env, name+"="+ts.Getenv(name))
	}
	ts.Check(p.Start())
	go func() {
		_ = p.Wait()
		close(p.done)
	}()
	ts.Defer(func() {
		_ = p.Process.Kill()
		<-p.done
	})
	spawned(ts)[args[0]] = p
}

type marksKey struct{}

func marks(ts *testscript.TestScript) map[string]int { return ts.Value(marksKey{}).(map[string]int) }

func await(ts *testscript.TestScript, _ bool, args []string) {
	pattern := regexp.MustCompile("(?m)" + args[1])
	for deadline := time.Now().Add(patience); ; time.Sleep(10 * time.Millisecond) {
		data, _ := os.ReadFile(ts.MkAbs(args[0]))
		if match := pattern.FindSubmatch(data[marks(ts)[args[0]]:]); match != nil {
			for i, name := range pattern.SubexpNames() {
				if name != "" {
					ts.Setenv(name, string(match[i]))
				}
			}
			return
		}
		if time.Now().After(deadline) {
			ts.Fatalf("no %s in %s:\n%s", pattern, args[0], data)
		}
	}
}

func sendSignal(ts *testscript.TestScript, _ bool, args []string) {
	signals := map[string]os.Signal{"INT": syscall.SIGINT, "TERM": syscall.SIGTERM, "KILL": syscall.SIGKILL}
	ts.Check(spawned(ts)[args[0]].Process.Signal(signals[args[1]]))
}

func ended(ts *testscript.TestScript, _ bool, args []string) {
	p := spawned(ts)[args[0]]
	select {
	case <-p.done:
	case <-time.After(patience):
		ts.Fatalf("%s is still running:\n%s", args[0], ts.ReadFile(args[0]+".log"))
	}
	if got := p.ProcessState.ExitCode(); strconv.Itoa(got) != args[1] {
		ts.Fatalf("%s exited with %d, want %s:\n%s", args[0], got, args[1], ts.ReadFile(args[0]+".log"))
	}
}

func publish(ts *testscript.TestScript, _ bool, args []string) {
	nc, err := nats.Connect(ts.Getenv("BARE_URL"))
	ts.Check(err)
	defer nc.Close()
	ts.Check(nc.Publish(args[0], []byte(args[1])))
	ts.Check(nc.Flush())
}
