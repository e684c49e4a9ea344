package main

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/stagebell/stagebell/internal/codec"
	"github.com/stagebell/stagebell/internal/naming"
)

// takes checks the arguments against a command's Use line, such as "start MACHINE [INPUT]".
func takes(cmd *cobra.Command, args []string) error {
	names := strings.Fields(cmd.Use)[1:]
	repeats := strings.Contains(cmd.Use, "...") // which only the last one does
	for i, arg := range args {
		if i >= len(names) && !repeats {
			return fmt.Errorf("%q is one argument too many (quote text that has spaces): stagebell %s", codec.Cut(arg, 40), cmd.Use)
		}
		var err error
		switch strings.Trim(names[min(i, len(names)-1)], "[].") {
		case "RUN":
			err = naming.Check("run id", arg)
		case "MACHINE":
			err = naming.CheckCallee("machine", arg)
		case "NAME":
			err = naming.CheckCallee("name", arg)
		}
		if err != nil {
			return err
		}
	}
	if n := len(args); n < len(names) && names[n][0] != '[' {
		return fmt.Errorf("%s is missing: stagebell %s", strings.Trim(names[n], "."), cmd.Use)
	}
	return nil
}

// noFlag matches text that begins with a dash, but as no flag does: a list, a negative number, a rule.
var noFlag = regexp.MustCompile(`^(-[0-9.]|---|-[^=]*\s)`)

// protectInput moves an INPUT that would be taken for a flag behind a "--".
func protectInput(root *cobra.Command, args []string) []string {
	cmd, _, err := root.Find(args)
	if err != nil || !strings.HasSuffix(cmd.Use, "[INPUT]") || slices.Contains(args, "--") {
		return args
	}
	for i := 1; i < len(args); i++ {
		flag := cmd.Flag(strings.TrimPrefix(args[i-1], "--"))
		isValue := strings.HasPrefix(args[i-1], "--") && flag != nil && flag.NoOptDefVal == ""
		if !isValue && noFlag.MatchString(args[i]) {
			return slices.Concat(args[:i], args[i+1:], []string{"--", args[i]})
		}
	}
	return args
}
