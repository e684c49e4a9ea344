package main

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"iter"
	"strings"
	"text/tabwriter"

	"github.com/stagebell/stagebell/client"
	"github.com/stagebell/stagebell/internal/terminal"
	"github.com/stagebell/stagebell/schemas"
)

// print writes one line of a report: v with --json, else the text.
func (a *app) print(v any, text string) error {
	if a.json {
		text = schemas.JSON(v)
	} else {
		text = terminal.Clean(text)
	}
	_, err := fmt.Fprintln(a.stdout, text)
	return err
}

// table is aligned columns or, with --json, one object a line.
type table struct {
	json    bool
	out     *bufio.Writer
	columns *tabwriter.Writer
}

func (a *app) table(header ...string) *table {
	t := &table{json: a.json, out: bufio.NewWriter(a.stdout)}
	t.columns = tabwriter.NewWriter(t.out, 0, 0, 2, ' ', 0)
	if !a.json && len(header) > 0 {
		t.row(nil, header...)
	}
	return t
}

func (t *table) row(v any, cells ...string) {
	if t.json {
		fmt.Fprintln(t.out, schemas.JSON(v))
		return
	}
	for i, cell := range cells {
		cells[i] = terminal.Line(cell)
	}
	fmt.Fprintln(t.columns, strings.Join(cells, "\t"))
}

func (t *table) flush() error { return cmp.Or(t.columns.Flush(), t.out.Flush()) }

// result prints a completed run's output or, if it has none, its context. With --json it prints any run.
func (a *app) result(ctx context.Context, c *client.Client, run *schemas.Run) error {
	var err error
	switch {
	case a.json:
		err = a.print(run, "")
	case run.Status != schemas.StatusCompleted:
	case run.OutputBlob != nil:
		err = a.raw(c.OpenBlob(ctx, run.ID, *run.OutputBlob))
	case run.Output != nil:
		_, err = fmt.Fprintln(a.stdout, *run.Output)
	case len(run.Context) > 0:
		_, err = fmt.Fprintln(a.stdout, schemas.JSON(run.Context))
	}
	return err
}

// raw prints a value byte for byte. At a terminal it also ends the line.
func (a *app) raw(value io.Reader) error {
	if a.atTerminal {
		value = io.MultiReader(value, strings.NewReader("\n"))
	}
	_, err := io.Copy(a.stdout, value)
	return err
}

// verdict is the exit of a command that waited for a run to end.
func verdict(run *schemas.Run) error {
	if run.Status == schemas.StatusCompleted {
		return nil
	}
	text := fmt.Sprintf("run %s %s", run.ID, either(run.Status == schemas.StatusFailed, "failed", "was cancelled"))
	if run.Error != nil {
		text += ": " + describeError(run.Error)
	}
	if run.Held {
		text += "; it is held"
	}
	return exit{exitFailed, errors.New(text)}
}

// report confirms what has no result: with --json on standard output, else on standard error.
func (a *app) report(v any, text string) error {
	if a.json {
		return a.print(v, "")
	}
	_, err := fmt.Fprintln(a.stderr, text)
	return err
}

// printAll prints items as a table, up to a limit unless that is 0. Row returns the JSON and the cells.
func printAll[T any](a *app, items iter.Seq2[T, error], limit int, header string, row func(T) (any, []string)) error {
	t, printed := a.table(strings.Fields(header)...), 0
	for item, err := range items {
		if err != nil {
			if printed > 0 {
				_ = t.flush()
			}
			return err
		}
		if limit > 0 && printed == limit {
			defer fmt.Fprintf(a.stderr, "These are the newest %d; --limit 0 lists all.\n", limit)
			break
		}
		v, cells := row(item)
		t.row(v, cells...)
		printed++
	}
	return t.flush()
}
