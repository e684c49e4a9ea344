package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"maps"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/stagebell/stagebell/client"
	"github.com/stagebell/stagebell/internal/streamed"
	"github.com/stagebell/stagebell/internal/terminal"
	"github.com/stagebell/stagebell/schemas"
)

const eventClock = "2006-01-02 15:04:05.000"

func (a *app) historyCommand() *cobra.Command {
	return a.remote(&cobra.Command{
		Use:   "history RUN",
		Short: "List a run's events, oldest first",
		Long: `History lists the run's own events, with the values that were written, and who answered. It cuts long
values short, and --json prints them whole. Tail includes the events of descendants, and no values.`,
		Example:           `  stagebell history trip-9`,
		Args:              takes,
		ValidArgsFunction: a.completeFirst(runIDs),
	}, func(ctx context.Context, c *client.Client, args []string) error {
		return printAll(a, a.history(ctx, c, args[0]), 0, "SEQ TIME EVENT STATE DETAILS", func(e schemas.Event) (any, []string) {
			return e, []string{strconv.Itoa(e.Seq), e.Time.Std().Local().Format(eventClock), string(e.Type), e.State, describeEvent(e)}
		})
	})
}

// history loads the large values too, if they are to be printed.
func (a *app) history(ctx context.Context, c *client.Client, run string) iter.Seq2[schemas.Event, error] {
	return func(yield func(schemas.Event, error) bool) {
		for e, err := range c.History(ctx, run) {
			if a.json && e.Stored != nil {
				values := schemas.Fields{}
				maps.Copy(values, e.Values)
				for name, v := range e.Stored {
					if err == nil {
						values[name], err = c.Load(ctx, run, v)
					}
				}
				e.Values, e.Stored = values, nil
			}
			if !yield(e, err) || err != nil {
				return
			}
		}
	}
}

func (a *app) tailCommand() *cobra.Command {
	t := &tail{app: a}
	cmd := a.remote(&cobra.Command{
		Use:   "tail [RUN]",
		Short: "Print events, and what models write, as they happen",
		Long: `Tail prints the events of all runs from now on. Given a RUN, it prints every event of that run
and its descendants from the first, and exits when the run has ended. A reset gives the whole text
of a call: what it had written before, or what is left of that after a failure.`,
		Example: `  stagebell tail --machine expense
  stagebell tail trip-9 --json`,
		Args:              takes,
		ValidArgsFunction: a.completeFirst(runIDs),
	}, func(ctx context.Context, c *client.Client, args []string) error {
		ctx = a.signals(ctx).Drain
		var updates iter.Seq2[client.Update, error]
		var err error
		if len(args) > 0 {
			updates, err = c.FollowTokens(ctx, args[0])
		} else if updates, err = c.TailTokens(ctx, t.machine); err == nil {
			fmt.Fprintln(a.stderr, "listening for events")
		}
		if err != nil {
			return err
		}
		return t.printUpdates(ctx, updates)
	})
	cmd.Flags().Var(singleValue{&t.machine}, "machine", "only runs of the machine with this `NAME`")
	_ = cmd.RegisterFlagCompletionFunc("machine", a.complete(definitionNames))
	cmd.Flags().BoolVar(&t.noTokens, "no-tokens", false, "leave out what models write")
	return cmd
}

type tail struct {
	*app
	machine  string
	noTokens bool
	open     string // the call whose text is on the unfinished last line
}

func (t *tail) printUpdates(ctx context.Context, updates iter.Seq2[client.Update, error]) error {
	defer t.endLine()
	for u, err := range updates {
		switch {
		case ctx.Err() != nil:
			return nil
		case errors.Is(err, client.ErrMissedEvents):
			t.endLine()
			_, err = fmt.Fprintln(t.stderr, err)
		case err != nil:
		case u.Token != nil:
			err = t.printToken(*u.Token)
		default:
			err = t.printEvent(*u.Event)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (t *tail) printEvent(e schemas.Event) error {
	if t.machine != "" && e.Machine != t.machine {
		return nil
	}
	t.endLine()
	return t.print(e, eventLine(e))
}

func eventLine(e schemas.Event) string {
	line := fmt.Sprintf("%s  %s  %s  %-9s  %s  %s", e.Time.Std().Local().Format(eventClock), e.Run, e.Machine, e.Type, e.State, describeEvent(e))
	return terminal.Line(strings.TrimSpace(line))
}

// printToken goes on where the call's last piece ended or, if anything came between, under a new heading.
func (t *tail) printToken(token schemas.Token) error {
	const newline = "\n  " + terminal.Margin
	if t.noTokens || t.machine != "" && token.Machine != t.machine {
		return nil
	}
	shown := streamed.Show(token)
	if t.json {
		return t.print(shown, "")
	}
	heading := schemas.Event{Type: shown.Type, Time: schemas.TimeOf(time.Now()), Run: token.Run, Machine: token.Machine, State: token.State, Agent: token.Agent}
	if shown.Type != schemas.EventToken {
		t.endLine()
		if shown.Text == "" {
			return t.print(nil, eventLine(heading)+terminal.Line("  "+cmp.Or(strings.TrimSpace(token.Tool+" "+token.Phase), "its text is withdrawn")))
		}
	}
	text := strings.ReplaceAll(terminal.Clean(shown.Text), "\n", newline)
	if call := token.Run + " " + token.Call; call != t.open {
		t.endLine()
		t.open, text = call, eventLine(heading)+newline+text
	}
	_, err := fmt.Fprint(t.stdout, text)
	return err
}

func (t *tail) endLine() {
	if t.open != "" {
		t.open = ""
		fmt.Fprintln(t.stdout)
	}
}
