//go:build unix

package applications

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stagebell/stagebell/integration/internal/rig"
	"github.com/stagebell/stagebell/schemas"
)

const shopPackage = "github.com/stagebell/stagebell/examples/order-saga/shop"

func TestTheSagaIsSmall(t *testing.T) { checkSize(t, "order-saga", "shop", "order.svg") }

func TestTheSagasDemo(t *testing.T) {
	t.Parallel()
	rig.Build(t, shopPackage) // so that the demo finds it compiled
	checkDemo(t, "order-saga")
}

// saga is the example with each part in a process of its own.
type saga struct {
	*rig.Mesh
	t         *testing.T
	dir       string // the shop's
	shop      *rig.Process
	processes []*rig.Process // each needs those before it
}

func newSaga(t *testing.T) *saga {
	s := &saga{Mesh: rig.Single(t), t: t, dir: t.TempDir()}
	bank, definition := rig.Address(t), example(t, "order-saga/order.yaml")
	s.shop = s.shopCommand("serve", s.dir, bank).Start(t, "the shop").Expect("ready")
	coordinator, worker := s.Coordinator(definition, "--lease", "2s", "--http", "off"), s.Stagebell("worker", definition)
	worker.Env = []string{"BANK_URL=http://" + bank}
	s.processes = []*rig.Process{s.Servers[0], s.shop, coordinator, worker.Start(t, "the worker").Expect(rig.Ready)}
	return s
}

func (s *saga) shopCommand(args ...string) rig.Command {
	return rig.Command{Path: rig.Build(s.t, shopPackage), Args: args, Env: []string{"NATS_URL=" + s.URL}}
}

func (s *saga) place(number int, customer, town string) {
	order := fmt.Sprintf(`{"number": %d, "customer": %q, "item": "teapot", "cents": 4200, "town": %q}`, number, customer, town)
	s.shopCommand("place", rig.Write(s.t, s.t.TempDir(), "order", order)).Output(s.t)
}

var effectLine = regexp.MustCompile(`\t(\d+ \w+)`)

// effects are those of the ledger, such as "7 charged".
func (s *saga) effects() (all []string) {
	for _, match := range effectLine.FindAllStringSubmatch(rig.Read(s.t, filepath.Join(s.dir, "ledger")), -1) {
		all = append(all, match[1])
	}
	return all
}

func (s *saga) kill() {
	for _, p := range s.processes {
		p.Kill()
	}
}

func (s *saga) restart() {
	for _, p := range s.processes {
		p.Restart().Expect("ready")
	}
}

func (s *saga) remove(name string) {
	if err := os.Remove(filepath.Join(s.dir, name)); err != nil {
		s.t.Fatal(err)
	}
}

func (s *saga) await(number int) *schemas.Run {
	s.t.Helper()
	ctx, c := s.Client()
	id := fmt.Sprint("order-", number)
	rig.Await(s.t, id+" to be started", func() bool {
		_, err := c.Show(ctx, id)
		return err == nil
	})
	run, err := c.Wait(ctx, id)
	if err != nil {
		s.t.Fatal(err)
	}
	return run
}

// Each crash comes when a service has had its effect, and has not replied.
func TestTheSagaSurvivesACrashAtEachKindOfEffect(t *testing.T) {
	t.Parallel()
	s := newSaga(t)
	stall := func(effect string) string { return strings.Fields(effect)[1] + ".stall" }
	moments := []string{"1 reserved", "1 charged", "1 shipped", "2 refunded", "2 released"}
	rig.Write(t, s.dir, stall(moments[0]), "")
	s.place(1, "c-1", "Leeds")
	s.place(2, "c-1", "Atlantis")
	s.place(1, "c-1", "Leeds")
	for i, moment := range moments {
		rig.Await(t, moment, func() bool { return slices.Contains(s.effects(), moment) })
		s.kill()
		s.remove(stall(moment))
		if i+1 < len(moments) {
			rig.Write(t, s.dir, stall(moments[i+1]), "")
		}
		s.restart()
		s.shop.Expect("asked again: " + moment)
	}
	if first, second := s.await(1), s.await(2); first.Status != schemas.StatusCompleted || second.State != "undeliverable" || second.HasUncompensated {
		t.Errorf("the orders ended as\n%s\n%s", schemas.JSON(first), schemas.JSON(second))
	}
	want := []string{"1 reserved", "1 charged", "1 shipped", "2 reserved", "2 charged", "2 refunded", "2 released"}
	if got := s.effects(); !slices.Equal(got, want) {
		t.Errorf("the ledger has %q, want %q", got, want)
	}
}

func TestTheSagaIsRepairedInBulkAfterAnOutageAndACrash(t *testing.T) {
	t.Parallel()
	const customers = 5
	s := newSaga(t)
	rig.Write(t, s.dir, "bank.down", "")
	for n := range 2 * customers {
		s.place(n, fmt.Sprint("c-", n%customers), "Leeds")
	}
	for n := range customers {
		if run := s.await(n); !run.Held {
			t.Fatalf("not held: %s", schemas.JSON(run))
		}
	}
	s.kill()
	s.remove("bank.down")
	s.restart()
	if got := s.effects(); len(got) != customers {
		t.Fatalf("before the repair, the ledger has %q", got)
	}
	s.Stagebell("retry", "--machine", "order", "--held", "--yes").Output(t)
	for n := range customers {
		s.await(n + customers)
		got := slices.DeleteFunc(s.effects(), func(effect string) bool { return int(effect[0]-'0')%customers != n })
		want := fmt.Sprintf("[%d reserved %[1]d charged %[1]d shipped %d reserved %[2]d charged %[2]d shipped]", n, n+customers)
		if fmt.Sprint(got) != want {
			t.Errorf("a customer's effects are %v, want %s", got, want)
		}
	}
}
