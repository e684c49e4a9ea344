package main

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/stagebell/stagebell/internal/codec"
	"github.com/stagebell/stagebell/internal/refs"
	"github.com/stagebell/stagebell/internal/spec"
	"github.com/stagebell/stagebell/internal/terminal"
	"github.com/stagebell/stagebell/schemas"
)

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
		text += " (" + kind + ") from " + spec.DescribeWriter(w.From)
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
	case run.HasUncompensated:
		return string(run.Status) + " (steps in its tree are not undone: retry --undo takes those on)"
	case run.Undoing != "":
		return string(run.Status) + " (undoing: it will " + either(run.Undoing == schemas.StatusFailed, "fail", "be cancelled") +
			", once its work is stopped and undone)"
	}
	return string(run.Status)
}

func describeBlob(blob schemas.Blob) string {
	return fmt.Sprintf("a blob of %d bytes", blob.Size) + either(blob.Name != "", ": "+blob.Name, "")
}

func describeUsage(u schemas.Usage) string {
	return fmt.Sprintf("%s, %d tokens in%s, %d out", count(int(u.Requests), "request"), u.InputTokens, cached(u), u.OutputTokens) +
		either(u.Cost > 0, ", cost "+codec.FormatCost(u.Cost), "")
}

// cached says how many of the input tokens were cached, in brackets, or nothing.
func cached(u schemas.Usage) string {
	var parts []string
	if u.CacheReadTokens > 0 {
		parts = append(parts, fmt.Sprint(u.CacheReadTokens, " from cache"))
	}
	if u.CacheWriteTokens > 0 {
		parts = append(parts, fmt.Sprint(u.CacheWriteTokens, " to cache"))
	}
	return either(parts != nil, " ("+strings.Join(parts, ", ")+")", "")
}

// describeTools lists tool calls in order, with repeats as in "fetch×2 grep".
func describeTools(calls []string) string {
	var folded []string
	for from, i := 0, 1; i <= len(calls); i++ {
		if i == len(calls) || calls[i] != calls[from] {
			folded, from = append(folded, times(calls[from], i-from)), i
		}
	}
	return strings.Join(folded, " ")
}

func times(name string, n int) string { return name + either(n > 1, fmt.Sprint("×", n), "") }
