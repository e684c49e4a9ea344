package index

import (
	"bytes"
	"context"
	"fmt"
	"slices"

	"zombiezen.com/go/sqlite"
	"zombiezen.com/go/sqlite/sqlitex"

	"github.com/stagebell/stagebell/internal/stored"
	"github.com/stagebell/stagebell/schemas"
	"github.com/stagebell/stagebell/subjects"
)

// Receipts finds the keys in the stream of receipts. It is a database of its own, so that it waits for no segment, and
// like the index it can be deleted. It is safe for concurrent use.
type Receipts struct {
	folder *folder // nil for a temporary database
	conn   chan *sqlite.Conn
}

const receiptsSchema = `
create table if not exists place (only integer primary key, stream integer not null, seq integer not null);
create table if not exists receipts (key blob primary key, time integer not null) without rowid;`

// OpenReceipts is as [Open].
func OpenReceipts(dir string, ns subjects.Namespace) (_ *Receipts, err error) {
	r := new(Receipts)
	if dir != "" {
		if r.folder, err = claim(dir, string(ns)+".receipts"); err != nil {
			return nil, fmt.Errorf("cannot keep the receipts in %s: %w", dir, err)
		}
	}
	if err = r.folder.open(r.connect, r.disconnect); err != nil {
		r.Close()
		return nil, fmt.Errorf("cannot open the receipts: %w", err)
	}
	return r, nil
}

func (r *Receipts) connect() (err error) {
	r.conn = make(chan *sqlite.Conn, 1)
	if r.folder == nil {
		err = dial(r.conn, "", "synchronous = off")
	} else {
		err = dial(r.conn, r.folder.database(), "journal_mode = wal", "synchronous = normal", "cache_size = -8000", "wal_autocheckpoint = 4000")
	}
	if err != nil {
		return err
	}
	return r.use(context.Background(), func(db *db) { db.script(receiptsSchema) })
}

func (r *Receipts) disconnect() { hangUp(r.conn) }

// Close must come after every other call has returned.
func (r *Receipts) Close() {
	r.disconnect()
	r.folder.release()
}

func (r *Receipts) use(ctx context.Context, f func(*db)) error {
	return r.folder.use(ctx, r.conn, func(db *db) {
		defer sqlitex.Transaction(db.conn)(&db.err)
		f(db)
	})
}

// Place returns how far a stream has been added. If that of the last call was another, its receipts are dropped.
func (r *Receipts) Place(ctx context.Context, stream schemas.Time) (seq uint64, err error) {
	err = r.use(ctx, func(db *db) {
		if db.number("select stream from place") != int64(stream) {
			db.run("delete from receipts")
			db.run("insert or replace into place values (0, ?, 0)", stream)
		}
		seq = uint64(db.number("select seq from place"))
	})
	return seq, err
}

// Add takes all the receipts that the stream has from one sequence through another. The place moves unless that leaves a gap.
func (r *Receipts) Add(ctx context.Context, from, through uint64, all ...stored.Receipts) error {
	type receipt struct {
		key  stored.MessageKey
		time schemas.Time
	}
	var sorted []receipt // so that each page is written once
	for _, receipts := range all {
		for _, key := range receipts.Keys {
			sorted = append(sorted, receipt{key, receipts.Time})
		}
	}
	slices.SortFunc(sorted, func(a, b receipt) int { return bytes.Compare(a.key[:], b.key[:]) })
	return r.use(ctx, func(db *db) {
		for _, one := range sorted {
			db.run("insert into receipts values (?1, ?2) on conflict do update set time = ?2 where time < ?2", one.key[:], one.time)
		}
		db.run("update place set seq = ?2 where seq + 1 >= ?1 and seq < ?2", from, through)
	})
}

// Among returns those of some keys that have a receipt from a time on.
func (r *Receipts) Among(ctx context.Context, keys []stored.MessageKey, since schemas.Time) (map[stored.MessageKey]bool, error) {
	found := map[stored.MessageKey]bool{}
	return found, r.use(ctx, func(db *db) {
		for _, key := range keys {
			if db.number("select 1 from receipts where key = ? and time >= ?", key[:], since) != 0 {
				found[key] = true
			}
		}
	})
}

// Sweep removes the receipts from before a time whose keys begin with some byte, so that no call takes long.
func (r *Receipts) Sweep(ctx context.Context, first byte, before schemas.Time) error {
	var low, high stored.MessageKey
	for i := range high {
		high[i] = 0xff
	}
	low[0], high[0] = first, first
	return r.use(ctx, func(db *db) {
		db.run("delete from receipts where key between ? and ? and time < ?", low[:], high[:], before)
	})
}
