package bus

import (
	"fmt"

	"github.com/nats-io/nats.go"
)

// leastPayload is a server's default, by which the size of every message has been chosen.
const leastPayload = 1 << 20

// CheckPayload refuses a server that cannot carry a mesh's largest messages.
func CheckPayload(nc *nats.Conn) error {
	if most := nc.MaxPayload(); most < leastPayload {
		return fmt.Errorf("the server's max_payload is %d bytes, and Stagebell needs %d: set max_payload to 1MB or more", most, leastPayload)
	}
	return nil
}
