package terminal

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"golang.org/x/term"

	"github.com/stagebell/stagebell/internal/codec"
	"github.com/stagebell/stagebell/internal/fieldtype"
	"github.com/stagebell/stagebell/internal/shown"
	"github.com/stagebell/stagebell/schemas"
)

// ErrInterrupted is Ctrl-C at a question, where it raises no signal.
var ErrInterrupted = errors.New("interrupted")

// longestLine is where the line editor stops taking keys.
const longestLine = 4096

// Ask puts a question until the answer fits the field. Blank skips an optional field, and Ctrl-D
// gives [io.EOF].
func (s *Screen) Ask(ctx context.Context, w schemas.Waiting) (string, error) {
	if err := s.reach(ctx, w); err != nil {
		return "", err
	}
	s.pause(true)
	defer s.pause(false)
	fd := int(s.keys.in.Fd())
	cooked, err := term.MakeRaw(fd)
	if err != nil {
		return "", err
	}
	defer term.Restore(fd, cooked) //nolint:errcheck // nothing is left to do for a terminal that has gone
	editor := term.NewTerminal(struct {
		io.Reader
		io.Writer
	}{s.keys.reader(ctx), s.out}, prompt(w))
	_ = editor.SetSize(size(s.out))
	if w.Label != "" {
		fmt.Fprintln(editor, Clean(w.Label))
	}
	if w.Type == schemas.TypeApproval {
		fmt.Fprintf(editor, "%s asks to run %s with %s\n", Line(w.Agent), Line(w.Tool), shown.Arguments(w.Arguments))
	} else if w.Schema != nil {
		fmt.Fprintln(editor, "It must fit the JSON Schema", Line(string(w.Schema)))
	}
	if w.Type == schemas.TypeEnum {
		for i, value := range w.Values {
			fmt.Fprintf(editor, "  %s%s\n", number(w, i), Line(value))
		}
	}
	for {
		line, err := editor.ReadLine()
		if err != nil {
			fmt.Fprint(s.out, "\r\n")
			if ctx.Err() != nil {
				s.keys.stale = true
				fmt.Fprint(s.out, "The run no longer waits for this answer.\r\n")
			}
			return "", err
		}
		text, err := read(w, line)
		if err == nil {
			return text, nil
		}
		fmt.Fprintln(editor, Line(err.Error()))
	}
}

// Refused says why an answer was not taken.
func (s *Screen) Refused(reason error) { fmt.Fprintln(s, reason) }

// reach waits for the events that lead up to a question, so that their stages stand above it.
func (s *Screen) reach(ctx context.Context, w schemas.Waiting) error {
	for {
		s.mu.Lock()
		visit, entered := s.visits[w.Run], s.entered
		s.mu.Unlock()
		if visit >= w.Visit {
			return nil
		}
		select {
		case <-entered:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

func prompt(w schemas.Waiting) string {
	switch {
	case w.Type == schemas.TypeApproval:
		return "approve [ARGUMENTS] or reject [REASON]: "
	case w.Agent != "": // its field's name says nothing
		return "answer" + hint(w) + ": "
	}
	return w.Field + hint(w) + ": "
}

func hint(w schemas.Waiting) string {
	var hints []string
	switch w.Type {
	case schemas.TypeString, schemas.TypeEnum, schemas.TypeBlob:
	case schemas.TypeBool:
		hints = append(hints, "yes/no")
	default:
		hints = append(hints, string(w.Type))
	}
	if w.Optional {
		hints = append(hints, "optional")
	}
	if hints == nil {
		return ""
	}
	return " (" + strings.Join(hints, ", ") + ")"
}

// numbered reports whether an enum's values can be chosen by their place: none is itself a number.
func numbered(w schemas.Waiting) bool {
	return !slices.ContainsFunc(w.Values, func(value string) bool { _, err := strconv.Atoi(value); return err == nil })
}

func number(w schemas.Waiting, i int) string {
	if !numbered(w) {
		return ""
	}
	return fmt.Sprintf("%d) ", i+1)
}

// read checks a typed line, and spells out the short forms.
func read(w schemas.Waiting, line string) (string, error) {
	if utf8.RuneCountInString(line) >= longestLine {
		return "", fmt.Errorf("a typed answer holds less than %d characters: press Ctrl-D, and give it with --answer", longestLine)
	}
	if w.Type == schemas.TypeApproval {
		return readVerdict(line)
	}
	short := strings.ToLower(strings.TrimSpace(line))
	n, _ := strconv.Atoi(short)
	switch {
	case w.Type == schemas.TypeEnum && numbered(w) && n >= 1 && n <= len(w.Values):
		line = w.Values[n-1]
	case w.Type == schemas.TypeBool && short == "y":
		line = "yes"
	case w.Type == schemas.TypeBool && short == "n":
		line = "no"
	}
	field := schemas.Field{Name: w.Field, Type: w.Type, Values: w.Values}
	value, err := fieldtype.Read(field, line)
	switch {
	case err != nil:
		return "", err
	case !codec.Blank(value):
		return line, nil
	case w.Optional:
		return "", nil
	}
	return "", fmt.Errorf("%s is required; Ctrl-D leaves the run waiting", w.Field)
}

// readVerdict also takes a word with the arguments or the reason after it.
func readVerdict(line string) (string, error) {
	word, rest, _ := strings.Cut(strings.TrimSpace(line), " ")
	switch word, rest = strings.ToLower(word), strings.TrimSpace(rest); {
	case word == fieldtype.Reject && rest != "":
		line = schemas.JSON(map[string]any{"verdict": word, "reason": rest})
	case word == fieldtype.Approve && rest != "":
		arguments, err := codec.ParseJSON([]byte(rest))
		if err != nil {
			return "", fmt.Errorf("what follows approve is the arguments to run with, as JSON: %w", err)
		}
		line = schemas.JSON(map[string]any{"verdict": word, "arguments": arguments})
	}
	_, err := fieldtype.ReadVerdict(line)
	return line, err
}
