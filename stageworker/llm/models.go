package llm

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"sync"
	"time"

	"github.com/stagebell/stagebell/internal/secret"
	"github.com/stagebell/stagebell/schemas"
	"github.com/stagebell/stagebell/stageworker/llm/internal/provider"
	"github.com/stagebell/stagebell/stageworker/llm/model"
)

// candidate is one of an entry's models: its own, or a fallback.
type candidate struct {
	model.Model
	spec schemas.Model // resolved
	// by marks its messages. It is empty for the entry's own model.
	by      string
	outage  *outage
	density density
}

// openModels puts the program's model, if there is one, in place of the entry's own.
func (a *Agent) openModels(own model.Model) error {
	first := *cmp.Or(a.entry.Model, &schemas.Model{})
	a.secrets = secret.Environment()
	a.maskKeys("OPENAI_API_KEY", "ANTHROPIC_API_KEY")
	faults := []error{a.openModel(first, own)}
	a.spec = a.models[0].spec
	for i, spec := range first.Fallback {
		if err := a.openModel(spec, nil); err != nil {
			faults = append(faults, fmt.Errorf("fallback %d: %w", i+1, err))
		}
	}
	return errors.Join(faults...)
}

func (a *Agent) openModel(written schemas.Model, own model.Model) error {
	written.Fallback = nil
	spec, err := provider.Resolve(written)
	m := &candidate{Model: own, spec: spec, outage: new(outage)}
	identity := digest(spec.Provider, spec.Model, spec.BaseURL, spec.APIKeyEnv)
	if len(a.models) > 0 {
		m.by = identity[:8]
	}
	a.models = append(a.models, m)
	a.secrets = a.secrets.With(os.Getenv(spec.APIKeyEnv))
	a.maskKeys(spec.APIKeyEnv)
	switch {
	case a.budget.Cost > 0 && spec.Price == nil:
		return errors.New("budget.cost needs the model's price")
	case own != nil:
		return nil
	case err != nil:
		return err
	}
	shared, _ := outages.LoadOrStore(identity, m.outage)
	m.outage = shared.(*outage)
	m.Model, err = provider.New(spec)
	return err
}

func (a *Agent) maskKeys(variables ...string) {
	for _, variable := range variables {
		// Local servers are given a word for a key, and masking that would garble results.
		if key := os.Getenv(variable); len(key) > len("not-needed") {
			a.keys = a.keys.With(key)
		}
	}
}

// outages has one [outage] for each model, which all the agents of the process share.
var outages sync.Map

// outage is what a worker knows of a model's being down.
type outage struct {
	mu    sync.Mutex
	until time.Time // zero once the model has answered
}

func (o *outage) begin(rest time.Duration) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.until = time.Now().Add(rest)
}

func (o *outage) end() {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.until = time.Time{}
}

// tries says how many a request may spend on the model. After each rest, one request gets one, to see whether it is back.
func (o *outage) tries(rest time.Duration) int {
	o.mu.Lock()
	defer o.mu.Unlock()
	switch now := time.Now(); {
	case o.until.IsZero():
		return maxTries
	case now.Before(o.until):
		return 0
	default:
		o.until = now.Add(rest)
		return 1
	}
}
