package main

import (
	"fmt"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"github.com/stagebell/stagebell/cmd/stagebell/internal/starter"
)

func (a *app) initCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "init [DIR]",
		Short: "Write a small project to begin with",
		Long: `Init writes a definition, its tests, and the schemas that an editor needs, into DIR or the
current folder. If one of the files exists, it writes nothing. The project needs no key.`,
		Example: `  stagebell init errands`,
		Args:    takes,
		RunE: action(func(_ *cobra.Command, args []string) error {
			dir := filepath.Join(args...)
			files, err := starter.Write(dir)
			if err != nil {
				return err
			}
			path := shellPath(filepath.Join(dir, starter.Definition))
			next := []string{"stagebell check " + path, "stagebell test " + path, "stagebell run " + path + ` "tea, bread, apples"`}
			return a.print(struct {
				Files []string `json:"files"`
				Next  []string `json:"next"`
			}{files, next}, fmt.Sprintf("Wrote:\n  %s\n\nNext:\n  %s", strings.Join(files, "\n  "), strings.Join(next, "\n  ")))
		}),
	}
	a.jsonFlag(cmd)
	return cmd
}
