// Package index finds runs: it is a SQLite database of all that the archive holds, with running totals.
//
// It is derived from the archive alone, and stores its place in that with each change. So it can be deleted,
// and one that has been away for any time catches up.
package index

import (
	"context"
	_ "embed"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"
	"zombiezen.com/go/sqlite"
	"zombiezen.com/go/sqlite/sqlitex"

	"github.com/stagebell/stagebell/internal/archive"
	"github.com/stagebell/stagebell/schemas"
	"github.com/stagebell/stagebell/subjects"
)

// schemaVersion is raised with any change to the tables, which then are built anew.
const schemaVersion = 9

//go:embed schema.sql
var schema string

// Index is safe for concurrent use.
type Index struct {
	archive *archive.Archive
	folder  *folder // nil for a temporary database
	// Each holds the connections that are not in use. A temporary database has only one, for everything. Lookups
	// have their own, since a search may be long.
	writer, lookups, searches chan *sqlite.Conn

	// updating is held over requests, from reading the place until it is stored.
	updating *semaphore.Weighted
	place    atomic.Pointer[Place]
	// unscrubbed is set while the database's files may still hold the text of a purged run.
	unscrubbed atomic.Bool
	scrubbed   atomic.Uint64
}

// Place is how far an index has come.
type Place struct {
	// Stream is when the archive was made.
	Stream schemas.Time
	// Seq is the last message of the archive that has been seen, and Through the last of the bucket.
	Seq, Through uint64
}

// Open opens or makes the index in a folder. With none, it lasts until it is closed.
func Open(dir string, ns subjects.Namespace, a *archive.Archive) (_ *Index, err error) {
	x := &Index{archive: a, updating: semaphore.NewWeighted(1)}
	if dir != "" {
		if x.folder, err = claim(dir, string(ns)); err != nil {
			return nil, fmt.Errorf("cannot keep the index in %s: %w", dir, err)
		}
	}
	if err = x.folder.open(x.connect, x.disconnect); err != nil {
		x.Close()
		return nil, fmt.Errorf("cannot open the index: %w", err)
	}
	return x, nil
}

func (x *Index) connect() error {
	const lookups, searches = 2, 4
	x.writer = make(chan *sqlite.Conn, 1)
	x.lookups, x.searches = x.writer, x.writer
	if x.folder == nil {
		if err := dial(x.writer, "", "synchronous = off"); err != nil {
			return err
		}
		return x.prepare()
	}
	x.lookups, x.searches = make(chan *sqlite.Conn, lookups), make(chan *sqlite.Conn, searches)
	// A power cut may lose the last changes, which are made again, but cannot tear one.
	err := dial(x.writer, x.folder.uri(), "auto_vacuum = incremental", "journal_mode = wal", "synchronous = normal",
		"secure_delete = on", "cache_size = -8000", "wal_autocheckpoint = 4000", "journal_size_limit = 0")
	if err == nil {
		err = x.prepare()
	}
	if err != nil {
		return err
	}
	x.unscrubbed.Store(true)
	return errors.Join(dial(x.lookups, x.folder.uri(), "query_only = on"), dial(x.searches, x.folder.uri(), "query_only = on"))
}

func dial(pool chan *sqlite.Conn, path string, settings ...string) error {
	for range cap(pool) {
		conn, err := sqlite.OpenConn(path, sqlite.OpenReadWrite, sqlite.OpenCreate, sqlite.OpenURI)
		if err != nil {
			return err
		}
		conn.SetBusyTimeout(busyTimeout)
		pool <- conn
		if err := addHolds(conn); err != nil {
			return err
		}
		for _, setting := range settings {
			if err := sqlitex.ExecuteTransient(conn, "pragma "+setting, nil); err != nil {
				return err
			}
		}
	}
	return nil
}

// busyTimeout is how long the emptying of the write-ahead log waits for readers.
const busyTimeout = 250 * time.Millisecond

func (x *Index) prepare() error {
	return x.change(context.Background(), func(db *db) {
		switch version := db.number("pragma user_version"); version {
		case 0:
			db.script(schema + fmt.Sprintf("pragma user_version = %d;", schemaVersion))
		case schemaVersion:
		default:
			db.fail(fmt.Errorf("it has version %d", version))
		}
		db.each("select stream, seq, through from place", func(row *sqlite.Stmt) {
			x.place.Store(&Place{schemas.Time(row.ColumnInt64(0)), uint64(row.ColumnInt64(1)), uint64(row.ColumnInt64(2))})
		})
	})
}

func (x *Index) disconnect() { hangUp(x.searches, x.lookups, x.writer) }

func hangUp(pools ...chan *sqlite.Conn) {
	for _, pool := range pools {
		for len(pool) > 0 {
			_ = (<-pool).Close() // all that it could lose is made again
		}
	}
}

// Close must follow every other call.
func (x *Index) Close() {
	x.disconnect()
	x.folder.release()
}

// Place returns how far the index has come.
func (x *Index) Place() Place { return *x.place.Load() }

// Scrub clears the index's files of what has been removed from it, unless a search is in the way.
func (x *Index) Scrub(ctx context.Context) error {
	return x.use(ctx, x.writer, func(db *db) {
		if x.folder != nil && x.unscrubbed.Load() {
			db.script("pragma incremental_vacuum;")
			if busy := db.number("pragma wal_checkpoint(truncate)"); busy != 0 || db.err != nil {
				return
			}
		}
		x.unscrubbed.Store(false)
		x.scrubbed.Store(uint64(db.number("select seq from place")))
	})
}

// Scrubbed is the [Place.Seq] at the last scrub that has succeeded.
func (x *Index) Scrubbed() uint64 { return x.scrubbed.Load() }
