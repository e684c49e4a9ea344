package main

import (
	"fmt"
	"regexp"
	"strings"

	"github.com/spf13/cobra"

	"github.com/stagebell/stagebell/internal/codec"
	"github.com/stagebell/stagebell/internal/scenario"
	"github.com/stagebell/stagebell/internal/terminal"
	"github.com/stagebell/stagebell/machine"
	"github.com/stagebell/stagebell/schemas"
)

func (a *app) testCommand() *cobra.Command {
	var match string
	var allEdges bool
	cmd := &cobra.Command{
		Use:   "test PATH...",
		Short: "Run machines against scripted agents, people and time",
		Long: `Test runs *.test.yaml files, with no model, key, server or waiting, and lists the edges that no
test took. A folder means the test files in it at any depth, and a definition means the test
file of the same name. It exits with 1 if a test fails, and with 2 if a file has a mistake.`,
		Example: `  stagebell test .
  stagebell test expense.test.yaml --match "nobody answers"
  stagebell test flows/ --all-edges --json`,
		Args:              takes,
		ValidArgsFunction: completePaths,
		RunE: action(func(_ *cobra.Command, paths []string) error {
			pattern, err := regexp.Compile(match)
			if err != nil {
				return usage("--match: %w", err)
			}
			suites, findings := scenario.Load(paths...)
			for _, f := range findings {
				if err := a.print(struct {
					Type string `json:"type"`
					machine.Finding
				}{"finding", f}, f.String()); err != nil {
					return err
				}
			}
			if findings.Err() != nil {
				return exit{status: exitUsage}
			}
			return a.test(suites, pattern, allEdges)
		}),
	}
	cmd.Flags().StringVar(&match, "match", "", "run only the tests whose names match this `REGEX`")
	cmd.Flags().BoolVar(&allEdges, "all-edges", false, "exit with 1 if there is an edge that no test took")
	a.jsonFlag(cmd)
	return cmd
}

type testSummary struct {
	Type   string `json:"type"`
	Passed int    `json:"passed"`
	Failed int    `json:"failed"`
	Edges  int    `json:"edges"`
	Taken  int    `json:"taken"`
}

func (a *app) test(suites []*scenario.Suite, match *regexp.Regexp, allEdges bool) error {
	var coverage scenario.Coverage
	sum := testSummary{Type: "summary"}
	for _, suite := range suites {
		for result := range suite.Run(match, &coverage) {
			passed := len(result.Problems) == 0
			if passed {
				sum.Passed++
			} else {
				sum.Failed++
			}
			if err := a.print(struct {
				Type   string `json:"type"`
				Passed bool   `json:"passed"`
				scenario.Result
			}{"test", passed, result}, describeResult(result)); err != nil {
				return err
			}
		}
	}
	if sum.Passed+sum.Failed == 0 {
		return usage("no test has a name that matches %s", match)
	}
	missed, total := coverage.Missed()
	for _, e := range missed {
		text := fmt.Sprintf("not taken: %s (%s): %s -> %s%s", e.Machine, e.Folder, e.From, e.To, either(e.When == "", "", ", "+e.When))
		if err := a.print(struct {
			Type string `json:"type"`
			scenario.Edge
		}{"edge", e}, text); err != nil {
			return err
		}
	}
	sum.Edges, sum.Taken = total, total-len(missed)
	err := a.print(sum, fmt.Sprintf("%d passed, %d failed; %d of %s taken", sum.Passed, sum.Failed, sum.Taken, count(total, "edge")))
	if err == nil && (sum.Failed > 0 || allEdges && len(missed) > 0) {
		return exit{status: exitFailed}
	}
	return err
}

func describeResult(r scenario.Result) string {
	lines := []string{fmt.Sprintf("%s %s:%d: %s", either(len(r.Problems) == 0, "ok  ", "FAIL"), r.File, r.Line, terminal.Line(r.Name))}
	for _, p := range r.Problems {
		lines = append(lines, fmt.Sprintf("  %s:%d:%d: %s", r.File, p.Line, p.Column, p.Message))
		if p.Difference != nil {
			for _, line := range p.Lines() {
				lines = append(lines, "    "+line)
			}
		}
	}
	if run := r.Run; run != nil && len(r.Problems) > 0 {
		lines = append(lines, fmt.Sprintf("  the run: %s, by %s", run.Status, codec.Cut(strings.Join(run.Path, " -> "), 1000)))
		if run.Error != nil {
			lines = append(lines, "  its error: "+describeError(run.Error))
		}
		for _, w := range run.Waiting[:min(len(run.Waiting), 10)] {
			if w.From != schemas.FromAgent {
				lines = append(lines, fmt.Sprintf("  it waits for %s from %s, in state %s", w.Field, w.From, w.State))
			}
		}
		if run.Status == schemas.StatusWaiting && run.Due != 0 {
			lines = append(lines, "  it has a timer, which fires only in a wait step")
		}
	}
	return strings.Join(lines, "\n")
}
