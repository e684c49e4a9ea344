//go:build linux

package bench

import (
	"context"
	"crypto/rand"
	"encoding/base64"
	"fmt"
	"io"
	"io/fs"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/stagebell/stagebell/client"
	"github.com/stagebell/stagebell/integration/internal/rig"
	"github.com/stagebell/stagebell/internal/codec"
	"github.com/stagebell/stagebell/machine"
	"github.com/stagebell/stagebell/schemas"
	"github.com/stagebell/stagebell/stageworker"
)

func TestMain(m *testing.M) { rig.Main(m) }

const inFlight = 1024

const definitions = `
agents:
  - { id: pipeline, type: sequential, sub_agents: [echo, echo, echo, echo] }
  - { id: one, type: sequential, sub_agents: [echo] }
  - { id: echo, type: external }
  - { id: sleeper, type: external }
---
fsm:
  name: gate
  initialState: ask
  context: { reply: { type: string } }
  states:
    ask: { requires: [{ name: reply, from: user }], transitions: [{ toState: done }] }
    done: { terminal: true, output: "{{ context.reply }}" }
---
fsm:
  name: each
  initialState: all
  context: { n: { type: int, input: true }, callee: { type: string, input: true } }
  agents: { echo: { canTransition: [all] }, one: { canTransition: [all] } }
  states:
    all: { forEach: "lists.range(context.n)", call: "{{ context.callee }}", concurrency: 256, transitions: [{ toState: done }] }
    done: { terminal: true, output: "{{ size(data) }}" }
---
fsm:
  name: copy
  initialState: copy
  context: { from: { type: blob, input: true }, to: { type: blob } }
  states:
    copy: { call: echo, input: "{{ context.from }}", into: to, transitions: [{ toState: done }] }
    done: { terminal: true, output: "{{ context.to.size }}" }
`

var payload = strings.Repeat("0123456789abcdef", 16)

// noise is a payload as in integration/peers, which cannot be compressed much.
func noise() string {
	var random [192]byte
	_, _ = rand.Read(random[:]) // it never fails
	return base64.RawURLEncoding.EncodeToString(random[:])
}

// stage is a mesh with the definitions applied, and a worker for echo.
type stage struct {
	*rig.Mesh
	*client.Client
	b      *testing.B
	ctx    context.Context
	worker *stageworker.Worker
	dir    string
}

func newStage(b *testing.B) *stage {
	dir := b.TempDir()
	s := on(b, rig.Embedded(b, dir))
	s.dir = dir
	return s
}

func on(b *testing.B, m *rig.Mesh) *stage {
	s := &stage{Mesh: m, b: b, ctx: b.Context()}
	s.Client = must(client.New(m.Conn(), client.Config{Patience: rig.Patience}))(b)
	s.apply(definitions)
	s.worker = stageworker.New(m.Conn(), stageworker.Config{Concurrency: 256})
	s.worker.Handle("echo", echo)
	var running sync.WaitGroup
	running.Go(func() { _ = s.worker.Run(s.ctx) })
	b.Cleanup(func() {
		s.worker.Abort()
		running.Wait()
	})
	<-s.worker.Ready()
	b.ReportMetric(0, "ns/op")
	return s
}

func echo(_ context.Context, call *stageworker.Call) (result stageworker.Result, err error) {
	if call.Binary {
		_, err = io.Copy(call.OutputWriter(), call.InputReader())
	} else {
		result.Output, err = call.Input()
	}
	return result, err
}

func must[T any](v T, err error) func(*testing.B) T {
	return func(b *testing.B) T {
		b.Helper()
		if err != nil {
			b.Fatal(err)
		}
		return v
	}
}

func (s *stage) check(err error) {
	s.b.Helper()
	must(0, err)(s.b)
}

func (s *stage) apply(yaml string) {
	set, findings := machine.Parse(machine.File{Name: "bench.yaml", Data: []byte(yaml)})
	s.check(findings.Err())
	must(s.Apply(s.ctx, set.Sources...))(s.b)
}

// run carries out a run, and checks its output.
func (s *stage) run(start client.Start, want string) error {
	run, err := s.Run(s.ctx, start)
	if err == nil && (run.Output == nil || *run.Output != want) {
		err = fmt.Errorf("a wrong result: %s", codec.Cut(schemas.JSON(run), 500))
	}
	return err
}

func (s *stage) pipeline(int) error {
	input := noise()
	return s.run(client.Start{Machine: "pipeline", Input: input}, input)
}

// rate does a job for each number below n, some at a time, and returns how many it did in a second.
func (s *stage) rate(n, atOnce int, job func(i int) error) float64 {
	s.b.Helper()
	return s.rateUntil(atOnce, func(i int) bool { return i >= n }, job)
}

func (s *stage) rateFor(d time.Duration, job func(i int) error) float64 {
	s.b.Helper()
	end := time.Now().Add(d)
	return s.rateUntil(inFlight, func(int) bool { return time.Now().After(end) }, job)
}

func (s *stage) rateUntil(atOnce int, enough func(i int) bool, job func(i int) error) float64 {
	s.b.Helper()
	var next, done atomic.Int64
	group, ctx := errgroup.WithContext(s.ctx)
	began := time.Now()
	for range atOnce {
		group.Go(func() error {
			for i := int(next.Add(1) - 1); !enough(i) && ctx.Err() == nil; i = int(next.Add(1) - 1) {
				if err := job(i); err != nil {
					return err
				}
				done.Add(1)
			}
			return nil
		})
	}
	s.check(group.Wait())
	return float64(done.Load()) / time.Since(began).Seconds()
}

func (s *stage) millis(job func() error) float64 {
	s.b.Helper()
	began := time.Now()
	s.check(job())
	return time.Since(began).Seconds() * 1000
}

func median(samples []float64) float64 {
	slices.Sort(samples)
	return samples[len(samples)/2]
}

// p50 is the median time of a job, in milliseconds.
func (s *stage) p50(n int, job func(i int) error) float64 {
	s.b.Helper()
	samples := make([]float64, n)
	for i := range samples {
		samples[i] = s.millis(func() error { return job(i) })
	}
	return median(samples)
}

func (s *stage) cli(args ...string) error {
	s.Stagebell(args...).Output(s.b)
	return nil
}

func (s *stage) park(prefix string) func(int) error {
	return func(i int) error {
		_, err := s.Start(s.ctx, client.Start{Machine: "gate", ID: prefix + strconv.Itoa(i), Input: noise()})
		return err
	}
}

const pageRows = 50

// firstPage returns how many runs the first page of a listing has.
func (s *stage) firstPage(filter client.Filter) (n int, err error) {
	filter.Limit = pageRows
	for _, err := range s.List(s.ctx, filter) {
		if err != nil {
			return 0, err
		}
		n++
	}
	return n, nil
}

func (s *stage) fullPage(filter client.Filter) error {
	n, err := s.firstPage(filter)
	if err == nil && n != pageRows {
		err = fmt.Errorf("the page has %d runs", n)
	}
	return err
}

// memoryMB reads a line of the server's status, such as VmRSS or its peak, VmHWM.
func (s *stage) memoryMB(line string) float64 {
	_, rest, _ := strings.Cut(rig.Read(s.b, fmt.Sprintf("/proc/%d/status", s.Servers[0].PID())), line+":")
	return must(strconv.ParseFloat(strings.Fields(rest)[0], 64))(s.b) / 1024
}

func (s *stage) cpuSeconds() (seconds float64) {
	_, rest, _ := strings.Cut(rig.Read(s.b, fmt.Sprintf("/proc/%d/stat", s.Servers[0].PID())), ") ")
	for _, ticks := range strings.Fields(rest)[11:13] {
		seconds += must(strconv.ParseFloat(ticks, 64))(s.b) / 100
	}
	return seconds
}

func (s *stage) storedBytes(dir string) (total float64) {
	s.check(filepath.WalkDir(dir, func(_ string, entry fs.DirEntry, _ error) error {
		if entry != nil {
			if info, err := entry.Info(); err == nil { // the server removes files meanwhile
				total += float64(info.Size())
			}
		}
		return nil
	}))
	return total
}

// eachSize runs a benchmark at a usual size and at ten times that.
func eachSize(b *testing.B, usual int, f func(b *testing.B, n int)) {
	for _, n := range []int{usual, 10 * usual} {
		b.Run(strconv.Itoa(n), func(b *testing.B) { f(b, n) })
	}
}

// sizes is [eachSize] with a fresh mesh for each.
func sizes(b *testing.B, usual int, f func(s *stage, n int)) {
	eachSize(b, usual, func(b *testing.B, n int) { f(newStage(b), n) })
}
