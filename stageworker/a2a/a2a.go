// Package a2a serves agents of type a2a: each call is a task of a remote agent that speaks the A2A protocol.
package a2a

import (
	"cmp"
	"context"
	"fmt"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/stagebell/stagebell/internal/codec"
	"github.com/stagebell/stagebell/internal/setting"
	"github.com/stagebell/stagebell/schemas"
	"github.com/stagebell/stagebell/stageworker"
)

// New returns the handler of an a2a agent. The entry's URL is the agent's base address or that of its
// card, which is read at each call: the agent need not be up yet, and may move.
func New(entry schemas.Agent) (stageworker.Handler, error) {
	var settings setting.Reader
	remote, err := newRemote(settings.Secret("url", entry.URL), settings.Headers(entry.Headers))
	if err = cmp.Or(settings.Err(), err); err != nil {
		return nil, setting.Faults("agent "+entry.ID, err)
	}
	secrets := settings.Secrets.WithAddress(&url.URL{User: remote.user, RawQuery: remote.query}) // an agent may echo them
	return func(ctx context.Context, call *stageworker.Call) (stageworker.Result, error) {
		result, err := remote.handle(ctx, call)
		if err != nil {
			err = secrets.Error(fmt.Errorf("A2A agent at %s: %w", remote.shown(), err))
		}
		for i, need := range result.Needs {
			result.Needs[i].Ask = codec.Cut(secrets.MaskValues(need.Ask), questionBytes)
		}
		return result, err
	}, nil
}

func (r *remote) handle(ctx context.Context, call *stageworker.Call) (stageworker.Result, error) {
	text, err := prompt(call)
	if err != nil {
		return stageworker.Result{}, err
	}
	journal, err := readJournal(call)
	if err != nil {
		return stageworker.Result{}, err
	}
	client, err := r.connect(ctx)
	if err != nil {
		return stageworker.Result{}, err
	}
	t := &task{client: client, journal: journal, told: time.Now()}
	return t.run(ctx, text)
}

// prompt is one text, since many agents read only a message's first part.
func prompt(call *stageworker.Call) (string, error) {
	input, inputErr := call.Input()
	if call.Turn == 0 {
		return input, inputErr
	}
	objective, err := call.Objective()
	parts := []string{objective}
	if input != objective { // which it is by default
		parts = append(parts, input)
	}
	if call.Refused != "" {
		parts = append(parts, "Your last answer was refused: "+call.Refused)
	}
	return strings.Join(slices.DeleteFunc(parts, func(part string) bool { return part == "" }), "\n\n"), cmp.Or(inputErr, err)
}
