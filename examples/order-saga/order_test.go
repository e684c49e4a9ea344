package ordersaga_test

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stagebell/stagebell/client"
	"github.com/stagebell/stagebell/internal/agents"
	"github.com/stagebell/stagebell/internal/local"
	"github.com/stagebell/stagebell/internal/natstest"
	"github.com/stagebell/stagebell/machine"
	"github.com/stagebell/stagebell/schemas"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func load(t *testing.T, dir string) *machine.Set {
	t.Helper()
	set, findings := machine.Load(dir)
	if len(findings) > 0 {
		t.Fatal(findings)
	}
	return set
}

func TestOrders(t *testing.T) {
	natstest.Program(t, "sh")
	type fields = map[string]string
	const held, paid = "held 2 teapots; ", "held 2 teapots; charged 4200 cents; "
	for name, c := range map[string]struct {
		set, answers fields
		status       schemas.Status
		path, ledger string
	}{
		"plain":         {nil, nil, schemas.StatusCompleted, "hold pay express shipped", paid + "booked a courier to Leeds"},
		"flaky card":    {fields{"card": "flaky"}, nil, schemas.StatusCompleted, "hold pay express shipped", paid + "booked a courier to Leeds"},
		"declined card": {fields{"card": "declined"}, nil, schemas.StatusFailed, "hold pay unpaid", held + "restocked 2 teapots"},
		"slow courier":  {fields{"town": "Lerwick"}, nil, schemas.StatusCompleted, "hold pay express post shipped", paid + "posted to Lerwick"},
		"no such town": {
			fields{"town": "Atlantis"}, nil,
			schemas.StatusFailed, "hold pay express undeliverable", paid + "refunded 4200 cents; restocked 2 teapots",
		},
		"large": {fields{"cents": "90000"}, nil, schemas.StatusWaiting, "hold pay review", held + "charged 90000 cents"},
		"large, and refused": {
			fields{"cents": "90000"}, fields{"verdict": "refuse"},
			schemas.StatusFailed, "hold pay review refused", held + "charged 90000 cents; refunded 90000 cents; restocked 2 teapots",
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			dir := t.TempDir()
			for _, file := range []string{"order.yaml", "services.sh"} {
				if err := os.WriteFile(filepath.Join(dir, file), must(os.ReadFile(file)), 0o600); err != nil {
					t.Fatal(err)
				}
			}
			set := load(t, dir)
			r := must(local.Open(t.Context(), local.Job{
				Start: client.Start{Machine: "order", Input: "2 teapots", Text: c.set}, HasInput: true,
				Sources: set.Sources, Handlers: must(agents.New(set.Agents, "")), Stores: t.TempDir(),
			}))
			defer r.Close(false)
			run := must(r.Drive(t.Context(), &local.Supply{Machine: set.Callee("order").Machine, Answers: c.answers}, nil))
			if run.Status != c.status || !slices.Equal(run.Path, strings.Fields(c.path)) {
				t.Errorf("want %s by %s, got %s", c.status, c.path, schemas.JSON(run))
			}
			ledger := strings.TrimSpace(string(must(os.ReadFile(filepath.Join(dir, "ledger.txt")))))
			ledger = strings.ReplaceAll(regexp.MustCompile(`(?m)^.*\t`).ReplaceAllString(ledger, ""), "\n", "; ")
			if ledger != c.ledger {
				t.Errorf("the ledger has %q, want %q", ledger, c.ledger)
			}
		})
	}
}
