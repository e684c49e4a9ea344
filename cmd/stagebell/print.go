package main

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/stagebell/stagebell/client"
	"github.com/stagebell/stagebell/internal/codec"
	"github.com/stagebell/stagebell/internal/refs"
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

// result prints what run and wait have come to: the output, or with none, the context.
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

func describeError(e *schemas.Error) string {
	var notes []string
	if e.Kind != "" {
		notes = append(notes, "kind "+string(e.Kind))
	}
	if e.State != "" {
		notes = append(notes, "in state "+e.State)
	}
	if len(e.Uncompensated) > 0 {
		notes = append(notes, "not undone: "+strings.Join(e.Uncompensated, ", "))
	}
	if notes == nil {
		return e.Message
	}
	return e.Message + " (" + strings.Join(notes, "; ") + ")"
}

var writers = map[schemas.From]string{schemas.FromUser: "a user", schemas.FromSubmitter: "the submitter", schemas.FromEvent: "an event"}

// describeWaiting says what a run waits for, from whom and since when.
func describeWaiting(run *schemas.Run, w schemas.Waiting) string {
	text := w.Field
	switch {
	case w.Field == "":
		text = count(max(w.Calls, 1), "call") + " to agent " + w.Agent
	case w.From == schemas.FromAgent:
		text += " from agent " + w.Agent
	default:
		kind := cmp.Or(strings.Join(w.Values, "|"), string(w.Type)) + either(w.Optional, ", optional", "")
		text += " (" + kind + ") from " + writers[w.From]
	}
	if w.Run != run.ID {
		text += ", in run " + w.Run
	}
	text += fmt.Sprintf(", in state %s (visit %d), for %s", w.State, w.Visit, terminal.Duration(time.Since(w.Since.Std())))
	if w.Unserved {
		text += "; no worker serves " + w.Agent
	}
	if w.Delay == schemas.DelayPause {
		text += "; " + w.Agent + " is paused"
	} else if w.Queued > 0 && !w.Unserved {
		text += fmt.Sprintf("; %d queued for %s", w.Queued, terminal.Delay(w.Delay))
	}
	if w.Tool != "" {
		text += ": " + w.Tool + " " + string(w.Arguments) // whole, since that is what is approved
	}
	if w.Label != "" {
		text += ": " + codec.Cut(w.Label, 1000)
	}
	return text
}

func describeEvent(e schemas.Event) string {
	var parts []string
	add := func(when bool, format string, args ...any) {
		if when {
			parts = append(parts, fmt.Sprintf(format, args...))
		}
	}
	add(e.From != "" && (e.Type == schemas.EventEntered || e.From != e.State), "from %s", e.From)
	add(e.Agent != "", "agent %s", e.Agent)
	if e.Index != nil && *e.Index > 0 { // as with attempts, most calls are the first and only one
		add(true, "index %d", *e.Index)
	}
	add(e.Attempt > 1, "attempt %d", e.Attempt)
	add(e.Resumed, "resumed")
	add(e.Type == schemas.EventWaiting && e.Call != "", "suspended")
	add(e.ChildRun != "", "run %s", e.ChildRun)
	add(e.Undoes != "", "undoes %s", e.Undoes)
	add(e.By != "", "by %s", e.By)
	add(e.User != "", "key %s", e.User)
	add(e.Who != "", "who %s", schemas.JSON(e.Who))
	add(len(e.Fields) > 0, "fields %s", describeFields(e))
	if e.Holds != nil {
		add(true, "holds %t", *e.Holds)
	}
	if e.Usage != nil {
		add(true, "%s%s", either(e.Type.Ending(), "in total ", either(e.Type == schemas.EventLost, "so far ", "")), describeUsage(*e.Usage))
	}
	if e.Trace != nil {
		add(len(e.Trace.Tools) > 0, "tools %s", describeTools(e.Trace.Tools))
		add(len(e.Trace.Fallbacks) > 0, "fell back on %s", strings.Join(e.Trace.Fallbacks, " "))
		add(e.Trace.Version != "", "version %s", e.Trace.Version)
	}
	add(e.Held, "held")
	add(e.Due != 0, "due %s", clock(e.Due))
	add(e.Reason != "", "%s", e.Reason)
	if e.Error != nil {
		add(true, "%s: %s", e.Error.Kind, e.Error.Message)
		add(e.Error.Uncompensated != nil, "not undone: %s", strings.Join(e.Error.Uncompensated, " "))
	}
	if e.Output != nil {
		add(true, "output %s", brief(*e.Output))
	}
	add(len(e.Data) > 0, "%s", codec.Cut(string(e.Data), briefBytes))
	return strings.Join(parts, ", ")
}

// describeFields names an event's fields, with the values that it has.
func describeFields(e schemas.Event) string {
	words := slices.Clone(e.Fields)
	for i, name := range words {
		if v, shown := e.Values[name]; shown {
			words[i] += "=" + brief(v)
		} else if v, stored := e.Stored[name]; stored {
			words[i] += fmt.Sprintf("=(%d bytes)", refs.Size(v))
		}
	}
	return strings.Join(words, " ")
}

// describeStatus says what is to become of a run that is ending, or held.
func describeStatus(run *schemas.Run) string {
	switch {
	case run.Held && run.Parent != "":
		return string(run.Status) + " (held with its root: nothing is undone)"
	case run.Held:
		return string(run.Status) + " (held: nothing is undone; retry takes it on, and cancel undoes it)"
	case run.Delay == schemas.DelayPause:
		return string(run.Status) + " (" + run.Machine + " is paused)"
	case run.Delay != "":
		return string(run.Status) + " (" + either(run.Undoing != "", "to undo its steps, ", "") + "for its key" + either(len(run.Behind) > 0, ", behind "+strings.Join(run.Behind, ", "), "") + ")"
	case run.LeftUndone:
		return string(run.Status) + " (steps in its tree are not undone: retry --undo takes those on)"
	case run.Undoing != "":
		return string(run.Status) + " (undoing: it will " + either(run.Undoing == schemas.StatusFailed, "fail", "be cancelled") +
			", once its work is stopped and undone)"
	}
	return string(run.Status)
}

const briefBytes = 120

// brief is the beginning of a value, as JSON.
func brief(v any) string {
	if text, ok := v.(string); ok {
		return schemas.JSON(codec.Cut(text, briefBytes))
	}
	return codec.Cut(schemas.JSON(v), briefBytes)
}

func clock(t schemas.Time) string { return t.Std().Local().Format(time.DateTime) }

func count(n int, noun string) string {
	return fmt.Sprintf("%d %s%s", n, noun, either(n == 1, "", "s"))
}

func either(which bool, yes, no string) string {
	if which {
		return yes
	}
	return no
}
