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

func openFolder(dir string) (f *folder, err error) {
	f = &folder{dir: dir, temporary: dir == ""}
	if f.temporary {
		f.dir, err = os.MkdirTemp("", "stagebell-")
	} else {
		err = os.MkdirAll(dir, 0o700)
	}
	if err == nil {
		err = f.claim()
	}
	if err != nil {
		return nil, f.explain(err)
	}
	return f, nil
}

func (f *folder) explain(err error) error { return fmt.Errorf("the store %s: %w", f.dir, err) }

// claim checks the format and takes the lock. It changes nothing else, since the store may be damaged.
func (f *folder) claim() error {
	format, err := os.ReadFile(filepath.Join(f.dir, formatName))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if len(format) > 0 {
		if err := store.CheckFormat(strings.TrimSpace(string(format))); err != nil {
			return err
		}
	}
	f.lock = flock.New(filepath.Join(f.dir, lockName))
	if locked, err := f.lock.TryLock(); err != nil {
		return err
	} else if !locked {
		return ErrInUse
	}
	f.format = string(format)
	return nil
}

// prepare writes this release's format, makes the folder private, and gives its streams to an account.
func (f *folder) prepare(account, namespace string) error {
	if present := strconv.Itoa(stored.Format) + "\n"; f.format != present {
		if err := os.WriteFile(filepath.Join(f.dir, formatName), []byte(present), 0o600); err != nil {
			return err
		}
	}
	if err := f.makePrivate(); err != nil {
		return err
	}
	return f.giveTo(account, namespace)
}

// checkRoom fails unless the largest message could be written.
func (f *folder) checkRoom() error {
	probe, data := filepath.Join(f.dir, probeName), make([]byte, 1<<20)
	_, _ = rand.NewChaCha8([32]byte{}).Read(data) // which no file system compresses
	err := os.WriteFile(probe, data, 0o600)
	return cmp.Or(err, os.Remove(probe))
}

// makePrivate shuts other users out, also of a store that was copied or restored with loose modes. A folder
// that holds other things too keeps its own mode.
func (f *folder) makePrivate() error {
	for _, name := range []string{server.JetStreamStoreDir, indexName} {
		if err := os.MkdirAll(filepath.Join(f.dir, name), 0o700); err != nil {
			return err
		}
	}
	entries, err := os.ReadDir(f.dir)
	modes := map[string]fs.FileMode{server.JetStreamStoreDir: 0o700, indexName: 0o700, formatName: 0o600, lockName: 0o600}
	for name, mode := range modes {
		err = errors.Join(err, os.Chmod(filepath.Join(f.dir, name), mode))
	}
	other := func(entry fs.DirEntry) bool {
		return modes[entry.Name()] == 0 && entry.Name() != tallyName && entry.Name() != damagedName
	}
	if !slices.ContainsFunc(entries, other) {
		_ = os.Chmod(f.dir, 0o700) // a mounted folder may belong to someone else, and what is in it is private by now
	}
	return err
}

// index is where the index of runs is kept. A temporary store needs none that lasts.
func (f *folder) index() string {
	if f.temporary {
		return ""
	}
	return filepath.Join(f.dir, indexName)
}

// giveTo moves the streams to the account that the mesh now runs in, so that its runs are still there
// when credentials are turned on or off.
func (f *folder) giveTo(account, namespace string) error {
	from, to := server.DEFAULT_GLOBAL_ACCOUNT, account
	if account == "" {
		ns, err := subjects.Parse(namespace)
		if err != nil {
			return err
		}
		from, to = string(ns), server.DEFAULT_GLOBAL_ACCOUNT
	}
	accounts := filepath.Join(f.dir, server.JetStreamStoreDir)
	err := os.Rename(filepath.Join(accounts, from), filepath.Join(accounts, to))
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, fs.ErrExist) {
		return nil
	}
	return err
}

func (f *folder) close() error {
	err := f.lock.Unlock()
	if f.temporary {
		err = errors.Join(err, os.RemoveAll(f.dir))
	}
	return err
}
