package spec

import "github.com/stagebell/stagebell/schemas"

// Emitted reports whether an emit action has made an event. Those that name an agent are Stagebell's, whatever their type.
func Emitted(e schemas.Event) bool { return e.Agent == "" && !ReservedEvent(e.Type) }
