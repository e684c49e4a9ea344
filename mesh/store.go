package mesh

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/gofrs/flock"

	"github.com/stagebell/stagebell/kvcontext"
	"github.com/stagebell/stagebell/schemas"
)

// ErrInUse reports a store that another process, or another mesh in this one, has open.
var ErrInUse = errors.New("another process has it open")

// store is a locked folder. The server does not lock its own, and two servers on one corrupt it.
type store struct {
	dir       string
	temporary bool
	lock      *flock.Flock
}

func openStore(dir string) (s *store, err error) {
	s = &store{dir: dir, temporary: dir == ""}
	if s.temporary {
		s.dir, err = os.MkdirTemp("", "stagebell-")
	} else {
		err = os.MkdirAll(dir, 0o700)
	}
	if err == nil {
		err = s.claim()
	}
	if err != nil {
		return nil, fmt.Errorf("the store %s: %w", s.dir, err)
	}
	return s, nil
}

func (s *store) claim() error {
	// The format is read before anything is written, and before the server rewrites its own files.
	formatFile := filepath.Join(s.dir, "stagebell.format")
	format, err := os.ReadFile(formatFile)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if len(format) > 0 {
		if err := kvcontext.CheckFormat(strings.TrimSpace(string(format))); err != nil {
			return err
		}
	}
	s.lock = flock.New(filepath.Join(s.dir, "stagebell.lock"))
	if locked, err := s.lock.TryLock(); err != nil {
		return err
	} else if !locked {
		return ErrInUse
	}
	if len(format) == 0 {
		err = os.WriteFile(formatFile, []byte(strconv.Itoa(schemas.Version)+"\n"), 0o600)
	}
	if err != nil {
		return errors.Join(err, s.lock.Unlock())
	}
	return nil
}

func (s *store) close() error {
	err := s.lock.Unlock()
	if s.temporary {
		err = errors.Join(err, os.RemoveAll(s.dir))
	}
	return err
}
