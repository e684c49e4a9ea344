package spec

import (
	"slices"

	"github.com/stagebell/stagebell/schemas"
)

// ReservedEvent reports whether t is one of Stagebell's own types, which no emit action may use.
func ReservedEvent(t schemas.EventType) bool {
	return slices.Contains([]schemas.EventType{
		schemas.EventStarted, schemas.EventEntered, schemas.EventDelegate, schemas.EventWritten, schemas.EventDecided, schemas.EventWaiting, schemas.EventRetrying,
		schemas.EventLost, schemas.EventErrored, schemas.EventStopped, schemas.EventRefused, schemas.EventCompensating, schemas.EventRepaired,
	}, t) || t.Ending()
}

// StreamedEvent reports whether t is a type under which a call's streamed text and tools are shown. A definition may
// emit one only if it was stored before they were reserved.
func StreamedEvent(t schemas.EventType) bool {
	return t == schemas.EventToken || t == schemas.EventReset || t == schemas.EventTool
}

// ErrorKinds lists every [schemas.Kind].
func ErrorKinds() []schemas.Kind {
	return []schemas.Kind{
		schemas.KindFailed, schemas.KindTimeout, schemas.KindInvalidOutput, schemas.KindNoTransition, schemas.KindLoopExhausted, schemas.KindExchangeLimit,
		schemas.KindVisitLimit, schemas.KindBudget, schemas.KindGuardrail, schemas.KindWorkerLost, schemas.KindRunLimit, schemas.KindExpression,
	}
}

// Emitted reports whether an emit action has made an event. Those that name an agent are Stagebell's, whatever their type.
func Emitted(e schemas.Event) bool { return e.Agent == "" && !ReservedEvent(e.Type) }
