package main

import (
	"context"
	"slices"
	"strconv"
	"strings"

	"github.com/rs/zerolog"
	"github.com/spf13/cobra"

	"github.com/stagebell/stagebell/client"
	"github.com/stagebell/stagebell/cmd/stagebell/internal/daemon"
	"github.com/stagebell/stagebell/internal/agents"
	"github.com/stagebell/stagebell/schemas"
	"github.com/stagebell/stagebell/stageworker"
)

func (a *app) workerCommand() *cobra.Command {
	var s daemon.Service
	var only []string
	var appContext string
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
			if s.Handlers, err = agents.New(entries, a.namespace); err != nil {
				return asUsage(err)
			}
			s.Namespace, s.Entries, s.Log = a.namespace, agents.Hashes(entries), logger(a.stderr, zerolog.InfoLevel)
			if s.App, err = daemon.DialApp(appContext, s.Log); err != nil {
				return asUsage(err)
			}
			defer s.App.Close()
			defer a.trace(cmd.Context())()
			return s.Worker(a.signals(cmd.Context()), a.target)
		}),
	}
	cmd.Flags().StringSliceVar(&only, "agent", nil, "serve only the agent with this `NAME`, and those nested in it; may be repeated")
	appFlag(cmd, &appContext)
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

// within reports whether an agent is the named one, or is nested in it.
func within(id, name string) bool { return strings.HasPrefix(id+".", name+".") }

func (a *app) workersCommand() *cobra.Command {
	return a.remote(&cobra.Command{
		Use:   "workers",
		Short: "List each agent's queue and workers",
		Long: `A worker is behind if the agent's entry in its files is not the one that was last applied.
It then takes calls only while no worker has the applied entry.`,
		Example:           `  stagebell workers`,
		Args:              takes,
		ValidArgsFunction: cobra.NoFileCompletions,
	}, func(ctx context.Context, c *client.Client, _ []string) error {
		return printAll(a, c.Workers(ctx), 0, "AGENT QUEUED RUNNING WORKERS SLOTS HOSTS", func(s schemas.AgentStatus) (any, []string) {
			slots, hosts := 0, []string{}
			for _, worker := range s.Workers {
				slots, hosts = slots+worker.Slots, append(hosts, worker.Host+either(worker.Behind, " (behind)", ""))
			}
			slices.Sort(hosts)
			if s.Workers == nil {
				s.Workers = []schemas.Hello{}
			}
			return s, []string{
				s.Agent, strconv.Itoa(s.Queued), strconv.Itoa(s.Running), strconv.Itoa(len(s.Workers)), strconv.Itoa(slots),
				either(len(s.Workers) > 0, strings.Join(slices.Compact(hosts), ", "), "(no worker serves it)") + describeDelay(s),
			}
		})
	})
}

func describeDelay(s schemas.AgentStatus) string {
	return map[schemas.Delay]string{schemas.DelayPause: " (paused)", schemas.DelayLimit: " (at its limit)"}[s.Delay]
}
