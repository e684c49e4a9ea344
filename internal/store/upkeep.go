package store

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"maps"
	"sync/atomic"
	"time"

	"github.com/stagebell/stagebell/internal/streams"
	"github.com/stagebell/stagebell/internal/task"
	"github.com/stagebell/stagebell/schemas"
)

// Trimming and erasing exclude a backup. They meet in one key, which each changes by compare-and-set.

const (
	upkeepKey = "upkeep"
	// A hold is renewed well within holdFor, and lapses after it, so that a backup that has died holds nothing up.
	holdFor = 30 * time.Second
)

type upkeep struct {
	V int `json:"v"`
	// Round counts the times that the leader has begun to remove something, and Busy is set until it has ended.
	Round uint64 `json:"round"`
	Busy  bool   `json:"busy,omitempty"`
	// Trimmed is how far the bucket may have been trimmed, and so how far the archive must reach.
	Trimmed uint64 `json:"trimmed,omitempty"`
	// Holds has, for each backup, until when it holds by the server's clock.
	Holds map[string]schemas.Time `json:"holds,omitempty"`
}

// changeUpkeep has change called with the key and the server's time until what it leaves is stored, or it fails.
func (s *Store) changeUpkeep(ctx context.Context, change func(u *upkeep, now schemas.Time) error) error {
	for {
		value, revision, err := s.GetMeta(ctx, upkeepKey)
		if err != nil {
			return err
		}
		state, err := s.Meta.State(ctx)
		if err != nil {
			return err
		}
		var u upkeep
		_ = json.Unmarshal(value, &u) // what cannot be read is begun anew, which fails any backup
		maps.DeleteFunc(u.Holds, func(_ string, until schemas.Time) bool { return until < state.Now })
		if err := change(&u, state.Now); err != nil {
			return err
		}
		u.V = schemas.Version
		if _, err = s.PutMeta(ctx, upkeepKey, []byte(schemas.JSON(&u)), revision); !errors.Is(err, streams.ErrConflict) {
			return err
		}
	}
}

func (s *Store) trimmed(ctx context.Context) (uint64, error) {
	var u upkeep
	value, _, err := s.GetMeta(ctx, upkeepKey)
	_ = json.Unmarshal(value, &u) // as above
	return u.Trimmed, err
}

// ErrHeld reports that nothing may be removed for now.
var ErrHeld = errors.New("a backup is being written")

// Upkeep lets a term remove things from the store. It is safe for concurrent use.
type Upkeep struct {
	Store *Store

	busy atomic.Int32
}

// Do calls remove, unless a backup is being written. One that begins meanwhile waits.
func (k *Upkeep) Do(ctx context.Context, remove func() error) error { return k.Trim(ctx, 0, remove) }

// Trim is [Upkeep.Do] for removing the bucket's entries up to a sequence.
func (k *Upkeep) Trim(ctx context.Context, through uint64, remove func() error) error {
	k.busy.Add(1)
	err := k.Store.changeUpkeep(ctx, func(u *upkeep, _ schemas.Time) error {
		if len(u.Holds) > 0 {
			return ErrHeld
		}
		u.Round, u.Busy, u.Trimmed = u.Round+1, true, max(u.Trimmed, through)
		return nil
	})
	if err == nil {
		err = remove()
	}
	k.busy.Add(-1)
	return cmp.Or(err, k.Rest(ctx))
}

var errUnchanged = errors.New("there is nothing to change")

// Rest says that nothing is being removed, if that is so. It also clears what a leader that died has left.
func (k *Upkeep) Rest(ctx context.Context) error {
	err := k.Store.changeUpkeep(ctx, func(u *upkeep, _ schemas.Time) error {
		if !u.Busy || k.busy.Load() > 0 {
			return errUnchanged
		}
		u.Busy = false
		return nil
	})
	if errors.Is(err, errUnchanged) {
		return nil
	}
	return err
}

var errLapsed = errors.New("the mesh has trimmed its store while the backup stood still, or a restore has begun: run it again")

// Mesh tells a backup how the mesh stands.
type Mesh interface {
	// Led reports whether it has a leader, and Whole fails if a restore has begun and not ended.
	Led(context.Context) bool
	Whole(context.Context) error
}

// hold keeps anything from being removed until release is called, which says whether it has held throughout.
func (s *Store) hold(tasks *task.Group, mesh Mesh) (release func() error, err error) {
	id, round, busy := rand.Text(), uint64(0), true
	renew := func(first bool) error {
		return s.changeUpkeep(tasks, func(u *upkeep, now schemas.Time) error {
			if !first && u.Round != round {
				return errLapsed
			}
			if u.Holds == nil {
				u.Holds = map[string]schemas.Time{}
			}
			u.Holds[id] = now.Add(holdFor)
			if first {
				round, busy = u.Round, u.Busy
			}
			return nil
		})
	}
	for err = renew(true); err == nil && busy && mesh.Led(tasks); err = renew(true) {
		if err := task.Pause(tasks); err != nil {
			return nil, err
		}
	}
	if err != nil {
		return nil, err
	}
	renewing := task.NewGroup(tasks, tasks.Log)
	renewing.Every(holdFor/6, func() { _ = renew(false) }) // release finds out whether a failure has mattered
	return func() error {
		renewing.End(nil)
		renewing.Wait()
		ctx, cancel := context.WithTimeout(context.WithoutCancel(tasks), holdFor)
		defer cancel()
		var lapsed error
		err := s.changeUpkeep(ctx, func(u *upkeep, _ schemas.Time) error {
			delete(u.Holds, id)
			if u.Round != round {
				lapsed = errLapsed
			}
			return nil
		})
		return cmp.Or(err, lapsed)
	}, nil
}
