//go:build unix

package integration

import (
	"slices"
	"strings"
	"testing"

	"github.com/stagebell/stagebell/integration/internal/rig"
	"github.com/stagebell/stagebell/schemas"
)

const posterYAML = `
fsm:
  name: poster
  initialState: letter
  context:
    colour: { type: enum, values: [red, blue] }
  states:
    letter: { call: capitals, transitions: [{ toState: choose }] }
    choose:
      requires: [{ name: colour, from: user }]
      transitions: [{ toState: printed }]
    printed: { terminal: true, output: "{{ output }} in {{ context.colour }}" }
agents:
  - { id: capitals, type: command, command: [tr, a-z, A-Z] }
`

// servePoster returns a mesh, and a `nats sub` of its events.
func servePoster(t *testing.T) (*rig.Mesh, *rig.Process) {
	m := rig.Embedded(t, t.TempDir(), rig.Write(t, t.TempDir(), "poster.yaml", posterYAML))
	sub := m.NATS("sub", "stagebell.event.>").Start(t, "nats sub")
	// It says that it subscribes before it has.
	nc := m.Conn()
	rig.Await(t, "the subscription", func() bool {
		return nc.Publish("stagebell.event.probe", []byte("is anybody there")) == nil && strings.Contains(sub.Log(), "is anybody there")
	})
	return m, sub
}

// awaitEvent returns the nth event of a type, from 1.
func awaitEvent(t *testing.T, sub *rig.Process, kind schemas.EventType, n int) schemas.Event {
	t.Helper()
	var events []schemas.Event
	rig.Await(t, "an event of type "+string(kind), func() bool {
		events = slices.DeleteFunc(jsonLines[schemas.Event](t, sub.Log()), func(e schemas.Event) bool { return e.Type != kind })
		return len(events) >= n
	})
	return events[n-1]
}

func TestNATSCLIStartsFollowsAndAnswersARun(t *testing.T) {
	t.Parallel()
	m, sub := servePoster(t)

	m.NATS("pub", "stagebell.input.poster", "jumble sale").Output(t)
	run := awaitEvent(t, sub, schemas.EventWaiting, 1).Run
	m.NATS("pub", "stagebell.answer."+run+".colour", "blue").Output(t)

	if end := awaitEvent(t, sub, schemas.EventCompleted, 1); end.Output == nil || *end.Output != "JUMBLE SALE in blue" {
		t.Errorf("the run ended with %s", schemas.JSON(end))
	}
	var story []string
	for i, e := range jsonLines[schemas.Event](t, sub.Log()) {
		if e.Run != run || e.Machine != "poster" || e.Seq != i+1 || e.Time == 0 {
			t.Errorf("event %d is %s", i+1, schemas.JSON(e))
		}
		sub.Expect("stagebell.event.poster." + run + "." + string(e.Type))
		story = append(story, strings.TrimSpace(string(e.Type)+" "+e.State))
	}
	want := []string{
		"started letter", "entered letter", "delegate letter", "written letter",
		"entered choose", "waiting choose", "written choose", "entered printed", "completed printed",
	}
	if !slices.Equal(story, want) {
		t.Errorf("the events are %q, want %q", story, want)
	}
}

func TestBadMessagesAreRefusedKeptAndBlockNothing(t *testing.T) {
	t.Parallel()
	m, sub := servePoster(t)
	m.NATS("pub", "stagebell.input.poster.fete", "fete").Output(t)
	awaitEvent(t, sub, schemas.EventWaiting, 1)

	bad := []struct{ subject, body, cause string }{
		{"stagebell.input.pamphlet", "some text", "pamphlet"},
		{"stagebell.input.poster.fete", "another input", "fete"},
		{"stagebell.start.poster", `{"input": `, "JSON"},
		{"stagebell.answer.gala.colour", "red", "gala"},
		{"stagebell.answer.fete.colour", "mauve", "mauve"},
		{"stagebell.answer.fete.size", "A3", "size"},
	}
	var reasons []string
	for i, message := range bad {
		m.NATS("pub", message.subject, message.body).Output(t)
		reasons = append(reasons, awaitEvent(t, sub, schemas.EventRefused, i+1).Reason)
		if !strings.Contains(reasons[i], message.cause) {
			t.Errorf("%s was refused with %q, which does not name %q", message.subject, reasons[i], message.cause)
		}
	}
	m.NATS("pub", "stagebell.answer.fete", `{"colour": "red"}`).Output(t)
	if got := m.Stagebell("wait", "fete").Output(t); got != "FETE in red\n" {
		t.Errorf("the run gave %q", got)
	}

	type refusal struct{ Subject, Body, Reason string }
	var kept []refusal
	rig.Await(t, "the refusals to be listed", func() bool {
		kept = jsonLines[refusal](t, m.Stagebell("list", "--refused", "--json").Output(t))
		return len(kept) >= len(bad)
	})
	for i, message := range bad {
		if want := (refusal{message.subject, message.body, reasons[i]}); len(kept) != len(bad) || !slices.Contains(kept, want) {
			t.Errorf("want %q among %d refusals, got %q", want, len(bad), kept)
		}
	}
}
