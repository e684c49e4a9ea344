package store

import (
	"context"
	"crypto/rand"
	"errors"

	"github.com/stagebell/stagebell/internal/streams"
)

const secretKey = "secret"

// Secret returns the key that the mesh's coordinators sign with. The first to ask makes it. It is in no backup.
func (s *Store) Secret(ctx context.Context) ([]byte, error) {
	for {
		secret, revision, err := s.GetMeta(ctx, secretKey)
		if err != nil || secret != nil {
			return secret, err
		}
		if _, err := s.PutMeta(ctx, secretKey, []byte(rand.Text()), revision); err != nil && !errors.Is(err, streams.ErrConflict) {
			return nil, err
		}
	}
}
