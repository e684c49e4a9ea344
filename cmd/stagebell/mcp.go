package main

import (
	"context"
	"os"
	"path/filepath"
	"slices"

	"github.com/nats-io/nats.go"
	"github.com/rs/zerolog"
	"github.com/spf13/cobra"

	"github.com/stagebell/stagebell/cmd/stagebell/internal/daemon"
	"github.com/stagebell/stagebell/internal/agents"
	"github.com/stagebell/stagebell/internal/doors"
	"github.com/stagebell/stagebell/internal/doors/mcp"
	"github.com/stagebell/stagebell/internal/local"
	"github.com/stagebell/stagebell/internal/naming"
	"github.com/stagebell/stagebell/internal/topology"
	"github.com/stagebell/stagebell/schemas"
	"github.com/stagebell/stagebell/stageworker"
)

type mcpFlags struct {
	offer            []string
	data, appContext string
	concurrency      int
}

func (a *app) mcpCommand() *cobra.Command {
	var f mcpFlags
	cmd := &cobra.Command{
		Use:   "mcp [PATH...]",
		Short: "Give machines to an assistant as tools, over MCP on standard input",
		Long: `Put this command in an assistant's MCP settings. It has a mesh of its own, whose runs go on when it is
next started with the same paths. Several at once share that mesh. With --server or --context it uses
the mesh there, applies nothing, and serves no agent.

The model can answer only "from: submitter" questions, and sees no private field. Other questions are
put to its user as forms, if the assistant has those.`,
		Example: `  stagebell mcp /home/me/flows
  stagebell mcp --server nats://mesh:4222 --nkey submitter.nk --offer refund`,
		Args:              takes,
		ValidArgsFunction: completePaths,
		RunE: action(func(cmd *cobra.Command, paths []string) error {
			named := a.target.Named()
			switch {
			case len(paths) == 0 && (!named || f.offer == nil):
				return usage("give the PATH of the definitions or, with --server, the names to --offer")
			case slices.Contains(paths, "-"):
				return usage("standard input is for the assistant: give the PATH of the definitions")
			case named && slices.ContainsFunc([]string{"data", "app-context", "concurrency"}, cmd.Flags().Changed):
				return usage("--data, --app-context and --concurrency are for a mesh of its own, so they do not go with --server or --context")
			case !named && a.target.Login != daemon.Login{}:
				return usage("credentials and --tls flags sign in to the server that --server names")
			}
			config, err := a.doorConfig(paths, f.offer)
			if err != nil {
				return err
			}
			surviveClosedPipes()
			defer a.trace(cmd.Context())()
			stop, log := a.signals(cmd.Context()), logger(a.stderr, zerolog.InfoLevel)
			serve := func(ctx context.Context, nc *nats.Conn) error { return a.serveMCP(ctx, nc, config, log) }
			if !named {
				return a.withOwnMesh(stop, &f, paths, log, serve)
			}
			nc, err := a.target.Dial(nats.IgnoreAuthErrorAbort())
			if err != nil {
				return err
			}
			defer nc.Close()
			return serve(stop.Drain, nc)
		}),
	}
	cmd.Flags().StringSliceVar(&f.offer, "offer", nil, "make a tool of the machine or agent with this `NAME`; may be repeated (default: the machines that no other calls)")
	cmd.Flags().StringVar(&f.data, "data", "", "`DIR` of the store (default: one for these paths, in $XDG_STATE_HOME/stagebell/mcp)")
	appFlag(cmd, &f.appContext)
	concurrencyFlag(cmd, &f.concurrency, stageworker.DefaultConcurrency)
	_ = cmd.MarkFlagDirname("data")
	return cmd
}

func (a *app) doorConfig(paths, offer []string) (config doors.Config, _ error) {
	set, err := a.load(paths)
	if err != nil {
		return config, err
	}
	for _, name := range offer {
		if err = naming.CheckCallee("--offer", name); err == nil && !a.target.Named() {
			_, err = local.Pick(set, name, nil)
		}
		if err != nil {
			return config, asUsage(err)
		}
	}
	if offer == nil {
		for _, root := range set.Roots() {
			offer = append(offer, root.Name)
		}
	}
	if offer == nil {
		return config, usage("the files define nothing to offer")
	}
	return doors.Config{Offer: offer, Descriptions: set.Descriptions, Version: version()}, nil
}

func (a *app) withOwnMesh(stop agents.Stop, f *mcpFlags, paths []string, log zerolog.Logger, use func(context.Context, *nats.Conn) error) (err error) {
	if f.data == "" {
		if f.data, err = storeFor(paths); err != nil {
			return err
		}
	}
	own, err := daemon.DialApp(f.appContext, log)
	if err != nil {
		return asUsage(err)
	}
	defer own.Close()
	log.Info().Str("context", filepath.Join(f.data, daemon.ContextFile)).Msg("other commands reach this mesh with --context")
	return daemon.Shared{Dir: f.data, Load: func() (s daemon.Service, _ error) {
		set, err := a.load(paths)
		if err != nil {
			return s, err
		}
		s = daemon.Service{Namespace: a.namespace, Sources: replacing(set.Sources, true), Entries: agents.Hashes(set.Agents), Concurrency: f.concurrency, App: own, Log: log}
		s.Handlers, err = agents.New(set.Agents, a.namespace)
		return s, asUsage(err)
	}}.Use(stop, use)
}

// storeFor names the folder of a store. It is the same for the same files, however their paths are written.
func storeFor(paths []string) (string, error) {
	var whole []string
	for _, path := range paths {
		path, err := filepath.Abs(path)
		if err == nil {
			path, err = filepath.EvalSymlinks(path)
		}
		if err != nil {
			return "", err
		}
		whole = append(whole, path)
	}
	slices.Sort(whole)
	dir, err := stateDir("mcp")
	return filepath.Join(dir, filepath.Base(whole[0])+"-"+doors.Digest(slices.Compact(whole))[:8]), err
}

func (a *app) serveMCP(ctx context.Context, nc *nats.Conn, config doors.Config, log zerolog.Logger) error {
	caller, err := doors.NewMesh(nc, a.namespace, config).KeyHolder(ctx)
	if err != nil {
		return err
	}
	for _, name := range config.Offer {
		if _, err := caller.Machine(ctx, name); caller.May(topology.APIStart) && schemas.CodeOf(err) == schemas.CodeNotFound {
			log.Warn().Msg(name + " is no tool until it has been applied")
		}
	}
	return mcp.Serve(ctx, caller, os.Stdin, os.Stdout)
}
