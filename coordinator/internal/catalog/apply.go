package catalog

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"

	"github.com/stagebell/stagebell/internal/codec"
	"github.com/stagebell/stagebell/internal/compiled"
	"github.com/stagebell/stagebell/internal/naming"
	"github.com/stagebell/stagebell/internal/observe"
	"github.com/stagebell/stagebell/internal/protocol"
	"github.com/stagebell/stagebell/machine"
	"github.com/stagebell/stagebell/schemas"
)

// Apply is a coordinator's start-up: it applies those of its sources that differ from the last start-up's, and logs
// what it has done.
func (c *Catalog) Apply(ctx context.Context, sources []schemas.Source) ([]schemas.Applied, error) {
	plan, err := c.Offer(ctx, &protocol.ApplyRequest{Sources: sources, StartUp: true})
	if err != nil {
		return nil, err
	}
	observe.LogStartUp(c.store.Logger(), plan.Applied)
	return plan.Applied, nil
}

// Offer checks sources and makes them the newest of their names, all or nothing.
func (c *Catalog) Offer(ctx context.Context, request *protocol.ApplyRequest) (*Plan, error) {
	offers, err := check(request.Sources)
	if err != nil {
		return nil, err
	}
	return c.change(ctx, request.DryRun, func(p *Plan) error { return p.apply(offers, request.StartUp) })
}

// offer is a source that has been checked.
type offer struct {
	schemas.Applied // with no revision yet
	packed          []byte
	callee          *compiled.Callee
	agent           bool // it is an entry of agents, as a preset is too
	replace         bool
}

func check(sources []schemas.Source) ([]*offer, error) {
	offers, seen := make([]*offer, len(sources)), map[string]bool{}
	for i, source := range sources {
		if seen[source.Name] {
			return nil, protocol.Errorf(schemas.CodeInvalid, "%s is defined twice", source.Name)
		}
		seen[source.Name] = true
		callee, err := machine.Compile(source)
		if err == nil && source.Entry != "" {
			err = naming.Check("hash of the entry", source.Entry)
		}
		if err != nil {
			return nil, protocol.Errorf(schemas.CodeInvalid, "%v", err)
		}
		var keys struct{ Agents []json.RawMessage }
		_ = json.Unmarshal([]byte(source.Text), &keys) // what is not JSON passes for an fsm
		o := &offer{callee: callee, agent: callee.Machine == nil || keys.Agents != nil, replace: source.Replace}
		o.packed = codec.Pack(&schemas.Source{Name: source.Name, Language: source.Language, Text: source.Text})
		o.Applied = schemas.Applied{Name: source.Name, Machine: callee.Machine != nil, Source: refOf(o.packed), Entry: source.Entry}
		o.Scheduled = o.Machine && callee.Machine.Schedule != nil
		offers[i] = o
	}
	return offers, nil
}

// mark stands for an offer's content.
func (o *offer) mark() string { return o.Source.ID + o.Entry }

// is reports whether the offer is a definition's content. Where either has no hash, that makes no difference.
func (o *offer) is(d *Definition) bool {
	return d != nil && !d.Removed && d.Source == o.Source && (d.Entry == o.Entry || d.Entry == "" || o.Entry == "")
}

// startedBefore reports whether the last start-up that had the name gave the same. An older release did not note that.
// It applied its files at each start, so it is taken to have given whatever the name has been.
func (o *offer) startedBefore(history []*Definition) bool {
	if len(history) == 0 {
		return false
	}
	last := history[len(history)-1]
	return last.Started == o.mark() || last.Started == "" && slices.ContainsFunc(history, func(d *Definition) bool { return d.bare && o.is(d) })
}

// revision gives content that a name has had before its old number back.
func (o *offer) revision(history []*Definition) (number int) {
	for _, d := range history {
		if d.Source == o.Source && d.Entry == o.Entry {
			return d.Revision
		}
		number = max(number, d.Revision)
	}
	return number + 1
}

func (p *Plan) apply(offers []*offer, startUp bool) error {
	kept := map[string]bool{}
	for _, o := range offers {
		kept[o.Name] = startUp && !o.is(p.last(o.Name)) && o.startedBefore(p.catalog.history(o.Name))
		if !kept[o.Name] {
			p.After.put(o.Name, o.callee)
			p.values[o.Source.ID] = o.packed
		}
	}
	owners := newOwners(p, offers)
	var clashes []string
	for _, o := range offers {
		last := p.last(o.Name)
		next, changed := record{Applied: o.Applied, Sources: sourcesOf(o.callee)}, !kept[o.Name] && !o.is(last)
		switch {
		case changed:
			next.Revision = o.revision(p.catalog.history(o.Name))
			if owner := owners.absent(o); owner != "" {
				clashes = append(clashes, fmt.Sprintf("agent %s came with %s, which still calls it", o.Name, owner))
			}
		case kept[o.Name], last.Entry == "" && o.Entry != "" && owners.absent(o) != "":
			// A first hash is no change, but must not make another project's agent this one's.
			next = last.record
			owners.leave(o.Name)
		default:
			next.Revision, next.Entry = last.Revision, cmp.Or(o.Entry, last.Entry)
		}
		if startUp {
			next.Started = o.mark()
		} else if last != nil {
			next.Started = last.Started
		}
		p.add(next, changed).Kept = kept[o.Name]
	}
	if clashes != nil {
		return protocol.Errorf(schemas.CodeRefused, "this would change what another machine calls: %s. "+
			"Rename the agent, or give that machine's file too; --replace changes it for both", codec.Some(clashes, 5, "; "))
	}
	for i, o := range offers {
		if o.agent && !owners.left[o.Name] {
			p.records[i].With = owners.of(o.Name)
		}
	}
	return cmp.Or(p.checkNeeded(), p.checkKeys(), p.checkTriggers())
}
