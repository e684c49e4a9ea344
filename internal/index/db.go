package index

import (
	"cmp"
	"context"
	"fmt"

	"zombiezen.com/go/sqlite"
	"zombiezen.com/go/sqlite/sqlitex"

	"github.com/stagebell/stagebell/internal/codec"
	"github.com/stagebell/stagebell/internal/task"
)

// db is a connection in use. After its first error it does nothing, so its users need not check each statement.
type db struct {
	conn *sqlite.Conn
	err  error
}

func (x *Index) use(ctx context.Context, pool chan *sqlite.Conn, f func(*db)) error {
	return x.folder.use(ctx, pool, f)
}

// use lends one of the connections to the folder's database. A temporary one has a nil folder.
func (f *folder) use(ctx context.Context, pool chan *sqlite.Conn, do func(*db)) error {
	var d db
	select {
	case d.conn = <-pool:
	case <-ctx.Done():
		return ctx.Err()
	}
	defer func() { pool <- d.conn }()
	do(&d)
	if code := sqlite.ErrCode(d.err).ToPrimary(); f != nil && (code == sqlite.ResultCorrupt || code == sqlite.ResultNotADB) {
		return task.Final(fmt.Errorf("the index is damaged: delete %s, and start serve again (%w)", f.database(), d.err))
	} else if d.err != nil {
		return fmt.Errorf("the index: %w", d.err)
	}
	return nil
}

// change does all of f, or none.
func (x *Index) change(ctx context.Context, f func(*db)) error {
	return x.use(ctx, x.writer, func(db *db) {
		defer sqlitex.Transaction(db.conn)(&db.err)
		f(db)
	})
}

// search sees one state of the index, and stops when ctx ends.
func (x *Index) search(ctx context.Context, f func(*db)) error {
	return x.use(ctx, x.searches, func(db *db) {
		defer sqlitex.Transaction(db.conn)(&db.err)
		defer db.conn.SetInterrupt(db.conn.SetInterrupt(ctx.Done()))
		f(db)
	})
}

func (d *db) fail(err error) { d.err = cmp.Or(d.err, err) }

func (d *db) script(text string) {
	if d.err == nil {
		d.err = sqlitex.ExecuteScript(d.conn, text, nil)
	}
}

func (d *db) run(query string, args ...any) { d.each(query, nil, args...) }

// each calls take for every row. It keeps the statement prepared. In a join, write +? for ?, or SQLite plans it again
// for each value, which takes five times as long as a lookup.
func (d *db) each(query string, take func(row *sqlite.Stmt), args ...any) {
	d.execute(sqlitex.Execute, query, take, args)
}

// once is [db.each] for a query whose text is made up for the occasion.
func (d *db) once(query string, take func(row *sqlite.Stmt), args ...any) {
	d.execute(sqlitex.ExecuteTransient, query, take, args)
}

func (d *db) execute(how func(*sqlite.Conn, string, *sqlitex.ExecOptions) error, query string, take func(*sqlite.Stmt), args []any) {
	if d.err != nil {
		return
	}
	options := sqlitex.ExecOptions{Args: args}
	if take != nil {
		options.ResultFunc = func(row *sqlite.Stmt) error {
			take(row)
			return d.err
		}
	}
	d.fail(how(d.conn, query, &options))
}

// number returns the first column of the last row, or 0.
func (d *db) number(query string, args ...any) (n int64) {
	d.each(query, func(row *sqlite.Stmt) { n = row.ColumnInt64(0) }, args...)
	return n
}

func (d *db) unpack(row *sqlite.Stmt, column int, v any) {
	d.fail(codec.Unpack(bytesAt(row, column), v))
}

func bytesAt(row *sqlite.Stmt, column int) []byte {
	data := make([]byte, row.ColumnLen(column))
	row.ColumnBytes(column, data)
	return data
}

// orNull keeps a zero out of a partial index.
func orNull[T comparable](v T) any {
	if v == *new(T) {
		return nil
	}
	return v
}
