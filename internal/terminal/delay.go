package terminal

import "github.com/stagebell/stagebell/schemas"

// Delay words what holds calls or a run back, to follow "for".
func Delay(delay schemas.Delay) string {
	return map[schemas.Delay]string{
		schemas.DelayWorker: "a worker",
		schemas.DelayLimit:  "the agent's limit",
		schemas.DelayKey:    "its key",
		schemas.DelayPause:  "a pause to end",
		schemas.DelayTurn:   "a free slot",
	}[delay]
}
