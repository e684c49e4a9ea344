package main

import (
	"cmp"
	"fmt"
	"runtime"
	"runtime/debug"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/spf13/cobra"

	"github.com/stagebell/stagebell/internal/stored"
)

// release is set by `make dist`. Other builds have the version that the go command gave their module.
var release string

func version() string {
	if info, ok := debug.ReadBuildInfo(); ok {
		return cmp.Or(release, info.Main.Version)
	}
	return release
}

func (a *app) versionCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:               "version",
		Short:             "Print the version, and that of the stored format",
		Example:           "  stagebell version --json",
		Args:              takes,
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: action(func(*cobra.Command, []string) error {
			v := struct {
				Version  string `json:"version"`
				Format   int    `json:"format"`
				NATS     string `json:"nats"`
				Go       string `json:"go"`
				Platform string `json:"platform"`
			}{version(), stored.Format, server.VERSION, runtime.Version(), runtime.GOOS + "/" + runtime.GOARCH}
			return a.print(v, fmt.Sprintf("stagebell %s (format %d, nats-server %s, %s, %s)", v.Version, v.Format, v.NATS, v.Go, v.Platform))
		}),
	}
	a.jsonFlag(cmd)
	return cmd
}
