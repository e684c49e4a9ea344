package main

import (
	"errors"
	"net"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/rs/zerolog"
	"github.com/spf13/cobra"

	"github.com/stagebell/stagebell/internal/agents"
	"github.com/stagebell/stagebell/internal/service"
	"github.com/stagebell/stagebell/schemas"
	"github.com/stagebell/stagebell/stageworker"
)

func (a *app) serveCommand() *cobra.Command {
	var s service.Service
	var listen, data, http string
	var replicas int
	var noWorkers bool
	cmd := &cobra.Command{
		Use:   "serve [PATH...]",
		Short: "Run a coordinator, with a NATS server of its own or on yours",
		Long: `Serve applies the definitions before it answers anything, and serves their agents. It logs
"ready" with its URL. At SIGTERM or Ctrl-C it lets running calls finish; a second signal
cancels them.

It starts a NATS server of its own unless --server or --context names one. NATS_URL names one
too, if neither --listen nor --data is given.`,
		Example: `  stagebell serve flows/
  stagebell serve --listen 127.0.0.1:4333 --data ./store
  stagebell serve flows/ --server nats://nats-1:4222 --no-workers`,
		Args:              takes,
		ValidArgsFunction: completePaths,
		RunE: action(func(cmd *cobra.Command, paths []string) error {
			given := cmd.Flags().Changed
			named, own := a.target != service.Target{}, given("listen") || given("data")
			outside := named || !own && os.Getenv("NATS_URL") != ""
			switch {
			case http != "off":
				return usage("--http takes only off: this version has no web page")
			case named && own:
				return usage("--listen and --data are for an embedded server, so they do not go with --server or --context")
			case replicas < 0 || replicas > 5 || replicas > 1 && !outside:
				return usage("--replicas is from 1 to 5, and more than 1 needs a cluster, named with --server")
			case s.Lease < 100*time.Millisecond:
				return usage("--lease is %s: it must be at least 100ms", s.Lease)
			}
			set, err := a.load(paths)
			if err != nil {
				return err
			}
			s.Namespace, s.Sources, s.Log = a.namespace, set.Sources, logger(a.stderr, zerolog.InfoLevel)
			if !noWorkers {
				if s.Handlers, err = agents.New(set.Agents); err != nil {
					return asUsage(err)
				}
			}
			if outside {
				s.Log.Info().Msg("using the outside server that " + either(named, "the command line", "NATS_URL") + " names")
				return s.Coordinator(onSignals(cmd.Context()), a.target, replicas)
			}
			if err := checkLoopback(listen); err != nil {
				return usage("--listen %s: %w", listen, err)
			}
			if data == "" {
				if data, err = stateDir("serve"); err != nil {
					return err
				}
			}
			s.Log.Info().Str("data", data).Msg("using an embedded server")
			return s.Embedded(onSignals(cmd.Context()), listen, data)
		}),
	}
	flags := cmd.Flags()
	flags.StringVar(&listen, "listen", "127.0.0.1:4222", "loopback `HOST:PORT` of the embedded server; port 0 picks one")
	flags.StringVar(&data, "data", "", "`DIR` of the embedded server's store (default $XDG_STATE_HOME/stagebell/serve)")
	flags.IntVar(&replicas, "replicas", 0, "copies of each stream (default 3 in a cluster, else 1)")
	flags.BoolVar(&noWorkers, "no-workers", false, "leave the agents to other processes")
	flags.DurationVar(&s.Lease, "lease", 10*time.Second, "how long a silent worker keeps a call")
	flags.StringVar(&http, "http", "off", "the web page; only off for now")
	concurrencyFlag(cmd, &s.Concurrency, stageworker.DefaultConcurrency)
	_ = cmd.MarkFlagDirname("data")
	return cmd
}

func checkLoopback(listen string) error {
	host, _, err := net.SplitHostPort(listen)
	if err == nil && host != "localhost" && !net.ParseIP(host).IsLoopback() {
		return errors.New("the embedded server has no credentials, so it listens only on loopback, such as 127.0.0.1:4222; for other hosts, use a NATS server of your own with --server")
	}
	return err
}

func (a *app) workerCommand() *cobra.Command {
	var s service.Service
	var only []string
	cmd := &cobra.Command{
		Use:   "worker PATH...",
		Short: "Serve the agents in definition files",
		Long: `Worker shares each agent's calls with every other worker that serves it. It waits for a server
that is not up yet. At SIGTERM or Ctrl-C it lets running calls finish; a second signal cancels
them and gives them to another worker.`,
		Example: `  stagebell worker flows/
  stagebell worker digest.yaml --agent digest.shorten --concurrency 2`,
		Args:              takes,
		ValidArgsFunction: completePaths,
		RunE: action(func(cmd *cobra.Command, paths []string) error {
			set, err := a.load(paths)
			if err != nil {
				return err
			}
			entries, err := selectAgents(set.Agents, only)
			if err != nil {
				return err
			}
			if s.Handlers, err = agents.New(entries); err != nil {
				return asUsage(err)
			}
			s.Namespace, s.Log = a.namespace, logger(a.stderr, zerolog.InfoLevel)
			return s.Worker(onSignals(cmd.Context()), a.target)
		}),
	}
	cmd.Flags().StringSliceVar(&only, "agent", nil, "serve only the agent with this `NAME`, and those nested in it; may be repeated")
	concurrencyFlag(cmd, &s.Concurrency, stageworker.DefaultConcurrency)
	return cmd
}

func selectAgents(entries []schemas.Agent, names []string) ([]schemas.Agent, error) {
	if len(entries) == 0 {
		return nil, usage("the files define no agent for a worker to serve")
	}
	if len(names) == 0 {
		return entries, nil
	}
	var chosen []schemas.Agent
	var ids []string
	for _, entry := range entries {
		ids = append(ids, entry.ID)
		if slices.ContainsFunc(names, func(name string) bool { return within(entry.ID, name) }) {
			chosen = append(chosen, entry)
		}
	}
	for _, name := range names {
		if !slices.ContainsFunc(ids, func(id string) bool { return within(id, name) }) {
			return nil, usage("the files define no agent %s; they have %s", name, strings.Join(ids, ", "))
		}
	}
	return chosen, nil
}

func within(id, name string) bool { return strings.HasPrefix(id+".", name+".") }
