// Package meshtest gives a Go test a real mesh of its own: an embedded server and coordinator on a fresh
// store, gone when the test ends. Tests that use it may run in parallel.
//
//	m := meshtest.New(t)
//	m.Apply(definition)
//	m.Handle("shout", stageworker.Text(shout))
//	run := m.Run("pipeline", "hello")
package meshtest

import (
	"cmp"
	"context"
	"sync"
	"testing"
	"time"

	"github.com/stagebell/stagebell/client"
	"github.com/stagebell/stagebell/machine"
	"github.com/stagebell/stagebell/mesh"
	"github.com/stagebell/stagebell/mesh/internal/skip"
	"github.com/stagebell/stagebell/schemas"
	"github.com/stagebell/stagebell/stageworker"
)

// Mesh is a running mesh. Its methods fail the test rather than return errors.
type Mesh struct {
	*mesh.Mesh
	t      testing.TB
	clock  *skip.Clock
	worker func() *stageworker.Worker
}

// New starts a mesh with the default settings, on a free loopback port.
func New(t testing.TB) *Mesh {
	t.Helper()
	return Start(t, mesh.Config{})
}

// Start is [New] with settings. To test a restart, Close the mesh and start another on the same Dir.
func Start(t testing.TB, config mesh.Config) *Mesh {
	t.Helper()
	if config.Dir == "" {
		config.Dir = t.TempDir()
	}
	config.Listen, config.Clock = cmp.Or(config.Listen, "127.0.0.1:0"), new(skip.Clock)
	started, err := mesh.Start(t.Context(), config)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if err := started.Close(); err != nil {
			t.Error(err)
		}
	})
	m := &Mesh{Mesh: started, t: t, clock: config.Clock}
	m.worker = sync.OnceValue(func() *stageworker.Worker {
		w := stageworker.New(m.Conn(), stageworker.Config{Namespace: config.Namespace, Log: config.Log})
		var running sync.WaitGroup
		running.Go(func() { _ = w.Run(context.WithoutCancel(t.Context())) }) // it ends with the test, or with the mesh
		t.Cleanup(func() {
			w.Abort()
			running.Wait()
		})
		return w
	})
	return m
}

// Apply checks and applies the text of a definition file. It serves none of its agents: use [Mesh.Handle].
func (m *Mesh) Apply(yaml string) {
	m.t.Helper()
	set, findings := machine.Parse(machine.File{Name: "definition.yaml", Data: []byte(yaml)})
	if err := findings.Err(); err != nil {
		m.t.Fatal(err)
	}
	if _, err := m.Client().Apply(m.t.Context(), set.Sources...); err != nil {
		m.t.Fatal(err)
	}
}

// Handle serves an agent until the test ends.
func (m *Mesh) Handle(agent string, handler stageworker.Handler) { m.worker().Handle(agent, handler) }

// Worker is the one that [Mesh.Handle] uses, such as for a workflow's Apply.
func (m *Mesh) Worker() *stageworker.Worker { return m.worker() }

// Run starts a machine and returns the run once it has ended, whether or not it completed.
func (m *Mesh) Run(machine, input string) *schemas.Run {
	m.t.Helper()
	run, err := m.Client().Run(m.t.Context(), client.Start{Machine: machine, Input: input})
	if err != nil {
		m.t.Fatal(err)
	}
	return run
}

// Advance lets time pass at once for the mesh's runs: timed edges, backoffs, the timeouts of runs, retention.
// It stops at each deadline until all that follows from it is done, so a timer that another sets fires too.
// There it gives calls that are out up to a second to finish. Handlers, and a call's own timeout, keep real time.
// A mesh that is started again on the same Dir goes on from the later time.
func (m *Mesh) Advance(d time.Duration) {
	m.t.Helper()
	if err := m.clock.Advance(m.t.Context(), d); err != nil {
		m.t.Fatal(err)
	}
}
