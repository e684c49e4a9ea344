package workflow

import (
	"cmp"
	"slices"

	"github.com/stagebell/stagebell/internal/spec"
)

// Trigger turns messages from outside into starts or answers. It has one source: a Stream, a Verify or a Machine. It
// answers a run if it has Run or Where, and otherwise starts one. Its templates read message, headers and now.
type Trigger struct {
	Name string
	// Stream is an application's, and Subject picks some of its messages.
	Stream, Subject string
	// Verify makes it a webhook: "standard", "github", "stripe" or "slack". SecretEnv names a variable of `stagebell serve`.
	Verify, SecretEnv string
	// Machine is another one, and Event a type of its events.
	Machine, Event string
	// When is a CEL condition. A message for which it is false is passed over.
	When string
	// ID, Input and Thread are templates for a start.
	ID, Input, Thread string
	// Run is a template for the id of the run to answer. Where finds that run by indexed variables instead, and with
	// Submitted, also among those that submitters have started.
	Run       string
	Where     map[Field]any
	Submitted bool
	// Set gives input variables to a start, or those of an Await to an answer. Templates are expanded at any depth.
	Set map[Field]any
}

func (b *build) triggers(w *Workflow) (decls []spec.TriggerSpec) {
	for _, t := range w.Triggers {
		decl := spec.TriggerSpec{
			Name: t.Name, When: t.When,
			NATS:    unlessZero(spec.NATSSource{Stream: t.Stream, Subject: t.Subject}),
			Webhook: unlessZero(spec.WebhookSource{Verify: t.Verify, SecretEnv: t.SecretEnv}),
			Event:   unlessZero(spec.EventSource{Machine: t.Machine, Type: t.Event}),
		}
		switch {
		case t.Run == "" && t.Where == nil:
			decl.Start, decl.Submitted = &spec.TriggerStart{ID: t.ID, Thread: t.Thread, Set: byName(t.Set)}, t.Submitted
			if t.Input != "" {
				decl.Start.Input = t.Input
			}
		case t.ID+t.Input+t.Thread != "":
			b.report(w.place, "trigger %s answers a run, since it has Run or Where, so it can have no ID, Input or Thread", t.Name)
			fallthrough
		default:
			decl.Answer = &spec.TriggerAnswer{Run: t.Run, Where: byName(t.Where), Submitted: t.Submitted, Set: byName(t.Set)}
		}
		decls = append(decls, decl)
	}
	return decls
}

// byName sorts, so that each build gives the same revision.
func byName(values map[Field]any) (named spec.Ordered[any]) {
	for f, value := range values {
		named = append(named, spec.Named[any]{Name: f.field().name, Value: value})
	}
	slices.SortFunc(named, func(a, b spec.Named[any]) int { return cmp.Compare(a.Name, b.Name) })
	return named
}
