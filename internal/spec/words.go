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
		schemas.EventToken, schemas.EventReset, schemas.EventTool,
	}, t) || t.Ending()
}

// ErrorKinds lists every [schemas.Kind].
func ErrorKinds() []schemas.Kind {
	return []schemas.Kind{
		schemas.KindFailed, schemas.KindTimeout, schemas.KindInvalidOutput, schemas.KindNoTransition, schemas.KindLoopExhausted, schemas.KindExchangeLimit,
		schemas.KindVisitLimit, schemas.KindBudget, schemas.KindGuardrail, schemas.KindWorkerLost, schemas.KindRunLimit, schemas.KindExpression,
	}
}
