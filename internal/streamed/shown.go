package streamed

import "github.com/stagebell/stagebell/schemas"

// Shown is a token as `tail --json` and the event streams give it. A reset has its whole text in Text.
type Shown struct {
	Type schemas.EventType `json:"type"`
	schemas.Token
}

// Show names a token by its type.
func Show(t schemas.Token) Shown {
	switch {
	case t.Tool != "":
		return Shown{schemas.EventTool, t}
	case t.Reset != nil:
		t.Text, t.Reset = *t.Reset, nil
		return Shown{schemas.EventReset, t}
	}
	return Shown{schemas.EventToken, t}
}
