package stored

import (
	"crypto/sha256"
	"encoding/hex"
	"time"

	"github.com/stagebell/stagebell/internal/codec"
	"github.com/stagebell/stagebell/schemas"
)

// MessageKey is what one trigger knows one message by. It gives nothing of the message away.
type MessageKey [16]byte

// KeyOf returns the key of the message that a trigger's source knows by some id.
func KeyOf(machine, trigger, id string) MessageKey {
	sum := sha256.Sum256(codec.Pack([]string{machine, trigger, id}))
	return MessageKey(sum[:16])
}

func (k MessageKey) String() string { return hex.EncodeToString(k[:]) }

// Delivery is a message that has come for a trigger.
type Delivery struct {
	Key     MessageKey        `json:"key"`
	Trigger string            `json:"trigger"`
	Time    schemas.Time      `json:"time"`
	Subject string            `json:"subject"` // or a hook's path
	Headers map[string]string `json:"headers,omitempty"`
	Body    []byte            `json:"body,omitempty"`
	// Root is that of the run whose event it is, and Began when that run started.
	Root  string       `json:"root,omitempty"`
	Began schemas.Time `json:"began,omitempty"`
	// Fault is why it must be refused. Its body may then be cut short.
	Fault string `json:"fault,omitempty"`
}

// Choice is the run that an answer is for. It is stored first, so that no crash lets the answer find a second.
type Choice struct {
	Key  MessageKey `json:"key"`
	Run  string     `json:"run"`
	Life string     `json:"life,omitempty"`
	Root string     `json:"root,omitempty"` // if the run is a child
}

// ReceiptAge is how long a message that has been dealt with is known again.
const ReceiptAge = 30 * 24 * time.Hour

// Receipts are the messages that were dealt with at one time.
type Receipts struct {
	Time schemas.Time `json:"time"`
	Keys []MessageKey `json:"keys"`
}
