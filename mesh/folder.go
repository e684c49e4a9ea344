package mesh

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/gofrs/flock"
	"github.com/nats-io/nats-server/v2/server"

	"github.com/stagebell/stagebell/internal/store"
	"github.com/stagebell/stagebell/internal/stored"
	"github.com/stagebell/stagebell/subjects"
)

// ErrInUse reports a store that another process, or another mesh in this one, has open.
var ErrInUse = errors.New("another process has it open")

const (
	formatName  = "stagebell.format"
	lockName    = "stagebell.lock"
	tallyName   = "stagebell.tally"
	probeName   = "stagebell.probe"
	damagedName = "damaged"
	indexName   = "index"
)

// folder is a locked folder. The server does not lock its own, and two servers on one corrupt it.
type folder struct {
	dir       string
	temporary bool
	lock      *flock.Flock
	format    string // as it was found
}

func openFolder(dir string) (s *folder, err error) {
	s = &folder{dir: dir, temporary: dir == ""}
	if s.temporary {
		s.dir, err = os.MkdirTemp("", "stagebell-")
	} else {
		err = os.MkdirAll(dir, 0o700)
	}
	if err == nil {
		err = s.claim()
	}
	if err != nil {
		return nil, s.explain(err)
	}
	return s, nil
}

func (s *folder) explain(err error) error { return fmt.Errorf("the store %s: %w", s.dir, err) }

// claim changes nothing but the lock.
func (s *folder) claim() error {
	format, err := os.ReadFile(filepath.Join(s.dir, formatName))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if len(format) > 0 {
		if err := store.CheckFormat(strings.TrimSpace(string(format))); err != nil {
			return err
		}
	}
	s.lock = flock.New(filepath.Join(s.dir, lockName))
	if locked, err := s.lock.TryLock(); err != nil {
		return err
	} else if !locked {
		return ErrInUse
	}
	s.format = string(format)
	return nil
}

// prepare makes the folder this release's, and an account's.
func (s *folder) prepare(account, namespace string) error {
	if present := strconv.Itoa(stored.Format) + "\n"; s.format != present {
		if err := os.WriteFile(filepath.Join(s.dir, formatName), []byte(present), 0o600); err != nil {
			return err
		}
	}
	if err := s.makePrivate(); err != nil {
		return err
	}
	return s.giveTo(account, namespace)
}

// checkRoom fails unless the largest message could be written.
func (s *folder) checkRoom() error {
	probe, data := filepath.Join(s.dir, probeName), make([]byte, 1<<20)
	_, _ = rand.NewChaCha8([32]byte{}).Read(data) // which no file system compresses
	err := os.WriteFile(probe, data, 0o600)
	return cmp.Or(err, os.Remove(probe))
}

// makePrivate shuts other users out, also of a store that was copied or restored with loose modes. A folder
// that holds other things too keeps its own mode.
func (s *folder) makePrivate() error {
	for _, name := range []string{server.JetStreamStoreDir, indexName} {
		if err := os.MkdirAll(filepath.Join(s.dir, name), 0o700); err != nil {
			return err
		}
	}
	entries, err := os.ReadDir(s.dir)
	modes := map[string]fs.FileMode{server.JetStreamStoreDir: 0o700, indexName: 0o700, formatName: 0o600, lockName: 0o600}
	for name, mode := range modes {
		err = errors.Join(err, os.Chmod(filepath.Join(s.dir, name), mode))
	}
	other := func(entry fs.DirEntry) bool {
		return modes[entry.Name()] == 0 && entry.Name() != tallyName && entry.Name() != damagedName
	}
	if !slices.ContainsFunc(entries, other) {
		_ = os.Chmod(s.dir, 0o700) // a mounted folder may belong to someone else, and what is in it is private by now
	}
	return err
}

// index is where the index of runs is kept. A temporary store needs none that lasts.
func (s *folder) index() string {
	if s.temporary {
		return ""
	}
	return filepath.Join(s.dir, indexName)
}

// giveTo moves the streams to the account that the mesh now runs in, so that its runs are still there
// when credentials are turned on or off.
func (s *folder) giveTo(account, namespace string) error {
	from, to := server.DEFAULT_GLOBAL_ACCOUNT, account
	if account == "" {
		ns, err := subjects.Parse(namespace)
		if err != nil {
			return err
		}
		from, to = string(ns), server.DEFAULT_GLOBAL_ACCOUNT
	}
	accounts := filepath.Join(s.dir, server.JetStreamStoreDir)
	err := os.Rename(filepath.Join(accounts, from), filepath.Join(accounts, to))
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, fs.ErrExist) {
		return nil
	}
	return err
}

func (s *folder) close() error {
	err := s.lock.Unlock()
	if s.temporary {
		err = errors.Join(err, os.RemoveAll(s.dir))
	}
	return err
}
