package client

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"strconv"
	"strings"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nkeys"

	"github.com/stagebell/stagebell/internal/codec"
	"github.com/stagebell/stagebell/schemas"
)

// Key is a [nats.Option] that signs in with the NKey seed in a file, such as one that `stagebell access` made.
func Key(file string) nats.Option {
	return func(o *nats.Options) error {
		seed, err := os.ReadFile(file)
		if err != nil {
			return fmt.Errorf("reading the key: %w", err)
		}
		pair, err := nkeys.ParseDecoratedUserNKey(append(bytes.TrimSpace(codec.Unmarked(seed)), '\n'))
		if err != nil {
			return fmt.Errorf("the key %s: %w", file, err)
		}
		public, err := pair.PublicKey()
		return errors.Join(err, nats.Nkey(public, pair.Sign)(o))
	}
}

// denied returns a refusal if the server has barred a subject since the connection's last error was
// before. It tells the connection, not the request, which just goes unanswered.
func (c *Client) denied(subject string, before error) error {
	last := c.nc.LastError()
	if !errors.Is(last, nats.ErrPermissionViolation) || errors.Is(last, before) || !strings.Contains(last.Error(), strconv.Quote(subject)) {
		return nil
	}
	return &schemas.APIError{Code: schemas.CodeRefused, Message: "these credentials have no permission for " + subject}
}
