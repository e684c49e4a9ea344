package store

import "github.com/rs/zerolog"

// Logger is that of the tasks that the store works for.
func (s *Store) Logger() *zerolog.Logger { return &s.values.tasks.Log }
