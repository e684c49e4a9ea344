package client

import (
	"bytes"
	"errors"
	"fmt"
	"os"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nkeys"

	"github.com/stagebell/stagebell/internal/codec"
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
