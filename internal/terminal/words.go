package terminal

import (
	"fmt"
	"time"

	"github.com/stagebell/stagebell/schemas"
)

// Delay says what calls or a run are queued for, as in "2 queued for a worker".
func Delay(delay schemas.Delay) string {
	return map[schemas.Delay]string{
		schemas.DelayWorker: "a worker",
		schemas.DelayLimit:  "the agent's limit",
		schemas.DelayKey:    "its key",
		schemas.DelayPause:  "a pause to end",
		schemas.DelayTurn:   "a free slot",
	}[delay]
}

// Duration writes a time span to about two figures.
func Duration(d time.Duration) string {
	d = max(d, 0)
	switch {
	case d < time.Second:
		return fmt.Sprintf("%dms", d.Milliseconds())
	case d < time.Minute:
		return fmt.Sprintf("%.1fs", d.Seconds())
	case d < time.Hour:
		return fmt.Sprintf("%dm%02ds", d/time.Minute, d%time.Minute/time.Second)
	case d < 48*time.Hour:
		return fmt.Sprintf("%dh%02dm", d/time.Hour, d%time.Hour/time.Minute)
	}
	return fmt.Sprintf("%dd%02dh", d/(24*time.Hour), d%(24*time.Hour)/time.Hour)
}
