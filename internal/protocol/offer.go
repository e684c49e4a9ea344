package protocol

import "github.com/stagebell/stagebell/schemas"

// Offer is a hello with Direct. It gets no welcome: its reply subject is where the worker takes summons straight
// from the leader, until half a lease has passed.
type Offer struct {
	schemas.Hello
	Direct Direct `json:"direct,omitempty"`
}

// Direct is the kind of an [Offer].
type Direct string

// The kinds.
const (
	// DirectProbe asks for two empty replies. Between some accounts only one gets through.
	DirectProbe Direct = "probe"
	DirectOn    Direct = "on"
	DirectOff   Direct = "off"
)
