package main

import (
	"context"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"github.com/nats-io/nats.go"
	"github.com/spf13/cobra"

	"github.com/stagebell/stagebell/coordinator"
	"github.com/stagebell/stagebell/internal/atomicfile"
)

// direct makes a command that takes a backup's PATH, and works on a mesh's streams without a client.
func (a *app) direct(cmd *cobra.Command, do func(ctx context.Context, nc *nats.Conn, mesh coordinator.Config, path string) error) *cobra.Command {
	var domain string
	domainFlag(cmd, &domain)
	a.jsonFlag(cmd)
	cmd.Args = takes
	cmd.RunE = action(func(cmd *cobra.Command, args []string) error {
		nc, err := a.target.Dial()
		if err != nil {
			return err
		}
		defer nc.Close()
		path := args[0]
		if info, err := os.Stat(path); err == nil && info.IsDir() {
			path = filepath.Join(path, "stagebell.backup")
		}
		return do(a.signals(cmd.Context()).Drain, nc, coordinator.Config{Namespace: a.namespace, Domain: domain}, path)
	})
	return cmd
}

func (a *app) backupCommand() *cobra.Command {
	return a.direct(&cobra.Command{
		Use:   "backup PATH",
		Short: "Write a live mesh to a file",
		Long: `The backup has every start and answer that was acknowledged before it began, with the runs' histories
and values, the definitions, and memory. A file at PATH is replaced only by a whole backup.
A folder stands for the file stagebell.backup in it.`,
		Example: `  stagebell backup monday.backup`,
	}, func(ctx context.Context, nc *nats.Conn, mesh coordinator.Config, path string) error {
		if info, err := os.Lstat(path); err == nil && !info.Mode().IsRegular() {
			return usage("%s is a link, a pipe or a device, and the backup would take its place: name a plain file", path)
		}
		opened := false
		err := atomicfile.Write(path, func(file io.Writer) error {
			opened = true
			return coordinator.Backup(ctx, nc, mesh, file)
		})
		if !opened {
			return asUsage(err)
		}
		if err != nil {
			return err
		}
		return a.report(map[string]string{"backup": path}, "wrote "+path)
	})
}

func (a *app) restoreCommand() *cobra.Command {
	return a.direct(&cobra.Command{
		Use:   "restore PATH",
		Short: "Load a backup into a running mesh that has no runs",
		Long: `The runs go on from where they stood. A stage that finished after the backup was taken runs again,
with the same idempotency key.`,
		Example: `  stagebell restore monday.backup`,
	}, func(ctx context.Context, nc *nats.Conn, mesh coordinator.Config, path string) error {
		file, err := os.Open(path)
		if err != nil {
			return asUsage(err)
		}
		defer file.Close()
		if err := coordinator.Restore(ctx, nc, mesh, file); err != nil {
			return fmt.Errorf("%s: %w", path, err)
		}
		return a.report(map[string]string{"restored": path}, "restored "+path)
	})
}
