package main

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/stagebell/stagebell/client"
)

func (a *app) answerCommand() *cobra.Command {
	var files fileFlags
	var visit int
	var who string
	cmd := a.remote(&cobra.Command{
		Use:   "answer RUN [FIELD=VALUE...]",
		Short: "Give a run the fields that it wants from a person or an event",
		Long: `Answer returns once the fields are applied, all or nothing, or refused with the reason. If it is
a descendant of RUN that waits for them, the answer goes there.`,
		Example: `  stagebell answer trip-9 verdict=pay note="within policy"
  stagebell answer trip-9 --visit 2 --file receipt=hotel.pdf`,
		Args:              takes,
		ValidArgsFunction: a.complete(runsThenFields),
		PreRunE: func(cmd *cobra.Command, _ []string) error {
			if cmd.Flags().Changed("visit") && visit < 1 {
				return usage("--visit is %d: visits count from 1", visit)
			}
			return nil
		},
	}, func(ctx context.Context, c *client.Client, args []string) (err error) {
		answer := client.Answer{Run: args[0], Visit: visit, Who: who, TakenBy: new(string)}
		if answer.Text, err = pairs("answer", args[1:]); err != nil {
			return err
		}
		if answer.Files, err = files.open(); err != nil {
			return err
		}
		if len(answer.Text)+len(answer.Files) == 0 {
			return usage("there is nothing to answer: give FIELD=VALUE or --file FIELD=PATH")
		}
		if err := c.Answer(ctx, answer); err != nil {
			return err
		}
		text := "answered run " + *answer.TakenBy
		if !a.json {
			return a.report(nil, text)
		}
		run, err := c.Show(ctx, args[0])
		if err != nil {
			return fmt.Errorf("%s, but cannot show it: %w", text, err)
		}
		return a.print(run, "")
	})
	files.add(cmd)
	cmd.Flags().IntVar(&visit, "visit", 0, "refuse the answer unless the run is in visit `N`, as show prints it")
	cmd.Flags().StringVar(&who, "who", "", "the `NAME` of who answers, for the history")
	return cmd
}
