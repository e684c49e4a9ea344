package main

import (
	"fmt"

	"github.com/spf13/cobra"

	"github.com/stagebell/stagebell/machine"
)

func (a *app) checkCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "check PATH...",
		Short: "Find the mistakes in definitions",
		Long: `Check prints every finding as file:line:column, and exits with 2 if one is an error.
A folder means its .yaml and .yml files.`,
		Example: `  stagebell check digest.yaml
  stagebell check flows/ --json`,
		Args:              takes,
		ValidArgsFunction: completePaths,
		RunE: action(func(_ *cobra.Command, paths []string) error {
			set, findings := machine.Load(paths...)
			for _, finding := range findings {
				if err := a.print(finding, finding.String()); err != nil {
					return err
				}
			}
			if findings.Err() != nil {
				return exit{status: exitUsage}
			}
			if !a.json {
				machines := 0
				for _, callee := range set.Callees {
					if callee.Machine != nil {
						machines++
					}
				}
				fmt.Fprintf(a.stdout, "ok: %s, %s\n", count(machines, "machine"), count(len(set.Callees)-machines, "agent"))
			}
			return nil
		}),
	}
	a.jsonFlag(cmd)
	return cmd
}
