package main

import (
	"cmp"
	"context"
	"errors"
	"math"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/rs/zerolog"
	"github.com/spf13/cobra"

	"github.com/stagebell/stagebell/cmd/stagebell/internal/daemon"
	"github.com/stagebell/stagebell/coordinator"
	"github.com/stagebell/stagebell/internal/access"
	"github.com/stagebell/stagebell/internal/agents"
	"github.com/stagebell/stagebell/internal/doors"
	"github.com/stagebell/stagebell/mesh"
	"github.com/stagebell/stagebell/schemas"
	"github.com/stagebell/stagebell/stageworker"
)

func (a *app) serveCommand() *cobra.Command {
	var s daemon.Service
	var embedded mesh.Config
	var ports portFlags
	var appContext string
	var theirs coordinator.Config
	var noWorkers, replace bool
	cmd := &cobra.Command{
		Use:   "serve [PATH...]",
		Short: "Run a coordinator, the web page and the HTTP API, with a NATS server of its own or on yours",
		Long: `Serve applies the definitions that have changed since the last start, before it answers anything,
and serves their agents. It logs "ready" with its URL. At SIGTERM or Ctrl-C it lets running calls
finish; a second signal cancels them.

It starts a NATS server of its own unless --server or --context names one. NATS_URL names one
too, if no flag for the embedded server is given. A new mesh on such a server needs --monitor
or --trust-sync.`,
		Example: `  stagebell serve flows/
  stagebell serve --listen 127.0.0.1:4333 --data ./store
  stagebell serve flows/ --access keys --listen-cert cert.pem --listen-key key.pem
  stagebell serve flows/ --server nats://nats-1:4222 --monitor http://nats-1:8222 --no-workers`,
		Args:              takes,
		ValidArgsFunction: completePaths,
		RunE: action(func(cmd *cobra.Command, paths []string) error {
			given := cmd.Flags().Changed
			named, own := a.target.Named(), slices.ContainsFunc([]string{"listen", "data", "access", "listen-cert", "listen-key"}, given)
			outside := named || !own && os.Getenv("NATS_URL") != ""
			switch {
			case named && slices.ContainsFunc([]string{"listen", "data", "listen-cert", "listen-key"}, given):
				return usage("--listen, --data and --listen-cert are for an embedded server, so they do not go with --server or --context")
			case named && given("access") && tokensBeside(filepath.Join(embedded.Access, access.TokensFile)) == "":
				return usage("with --server or --context, --access gives only the tokens for HTTP, and %s has no %s", embedded.Access, access.TokensFile)
			case !outside && a.target.Login != daemon.Login{}:
				return usage("credentials and --tls flags sign in to the server that --server names: give the embedded server its users with --access, and TLS with --listen-cert")
			case !outside && slices.ContainsFunc([]string{"monitor", "trust-sync", "js-domain"}, given):
				return usage("--monitor, --trust-sync and --js-domain are for the server that --server names: the embedded one needs none")
			case (embedded.CertFile == "") != (embedded.KeyFile == ""):
				return usage("--listen-cert and --listen-key go together")
			case theirs.Replicas < 0 || theirs.Replicas > 5 || theirs.Replicas > 1 && !outside:
				return usage("--replicas is from 1 to 5, and more than 1 needs a cluster, named with --server")
			case s.Lease < 100*time.Millisecond:
				return usage("--lease is %s: it must be at least 100ms", s.Lease)
			}
			if err := ports.check(); err != nil {
				return err
			}
			set, err := a.load(paths)
			if err != nil {
				return err
			}
			s.Namespace, s.Sources, s.Log = a.namespace, replacing(set.Sources, replace), logger(a.stderr, zerolog.InfoLevel)
			s.Doors = doors.Config{Offer: ports.offer, Descriptions: set.Descriptions, Version: version()}
			if !noWorkers {
				s.Entries = agents.Hashes(set.Agents)
				if s.Handlers, err = agents.New(set.Agents, a.namespace); err != nil {
					return asUsage(err)
				}
			}
			keys := embedded.Access
			if outside && keys == "" {
				keys = tokensBeside(cmp.Or(a.target.NKey, os.Getenv("NATS_NKEY")))
			}
			closePorts, err := ports.listen(&s, keys)
			if err != nil {
				return err
			}
			defer closePorts()
			if s.App, err = daemon.DialApp(appContext, s.Log); err != nil {
				return asUsage(err)
			}
			defer s.App.Close()
			defer a.trace(cmd.Context())()
			if outside {
				s.Log.Info().Msg("using the outside server that " + either(named, "the command line", "NATS_URL") + " names")
				theirs.Index, theirs.AcceptLoss = indexDir(embedded.Index, s.Log), embedded.AcceptLoss
				return s.Coordinator(onSignals(cmd.Context()), a.target, theirs)
			}
			return serveEmbedded(cmd.Context(), s, embedded)
		}),
	}
	flags := cmd.Flags()
	flags.StringVar(&embedded.Listen, "listen", "127.0.0.1:4222", "`HOST:PORT` of the embedded server, on loopback unless it has --access; port 0 picks one")
	flags.StringVar(&embedded.Access, "access", "", "the users of the embedded server and the HTTP API: a `DIR` that access made, or a NATS configuration file")
	flags.StringVar(&embedded.CertFile, "listen-cert", "", "`FILE` with the embedded server's TLS certificate")
	flags.StringVar(&embedded.KeyFile, "listen-key", "", "`FILE` with that certificate's key")
	flags.StringVar(&embedded.Dir, "data", "", "`DIR` of the embedded server's store (default $XDG_STATE_HOME/stagebell/serve)")
	flags.BoolVar(&embedded.AcceptLoss, "accept-loss", false, "serve a damaged store without what is lost, and keep copies of the damaged files")
	flags.StringVar(&embedded.Index, "index", "", "`DIR` for the index of runs (default: in --data, or with --server, $XDG_STATE_HOME/stagebell/index)")
	flags.IntVar(&theirs.Replicas, "replicas", 0, "copies of each stream (default: as the mesh has; for a new one, 3 in a cluster, else 1)")
	flags.Var(sizeValue{&s.MaxBytes}, "max-bytes", "`SIZE` of storage to divide among the streams, such as 20GB, or none (default: as the mesh has)")
	flags.StringSliceVar(&theirs.ServerMonitors, "monitor", nil, "`URL` of each NATS node's monitoring port, to confirm that it syncs every write")
	flags.BoolVar(&theirs.TrustSync, "trust-sync", false, "make a new mesh on your word that the server has sync_interval: always")
	domainFlag(cmd, &theirs.Domain)
	flags.BoolVar(&noWorkers, "no-workers", false, "leave the agents to other processes")
	flags.DurationVar(&s.Lease, "lease", 10*time.Second, "how long a silent worker keeps a call")
	replaceFlag(cmd, &replace)
	ports.add(cmd)
	appFlag(cmd, &appContext)
	concurrencyFlag(cmd, &s.Concurrency, stageworker.DefaultConcurrency)
	_, _ = cmd.MarkFlagDirname("data"), cmd.MarkFlagDirname("index")
	return cmd
}

// indexDir is where a coordinator with no store of its own keeps its index. One with no home can do without.
func indexDir(given string, log zerolog.Logger) string {
	if given != "" {
		return given
	}
	dir, err := stateDir("index")
	if err == nil {
		err = os.MkdirAll(dir, 0o700)
	}
	if err != nil {
		log.Warn().Err(err).Msg("the index of runs will be built anew at each start: give --index a folder")
		return ""
	}
	return dir
}

func domainFlag(cmd *cobra.Command, domain *string) {
	cmd.Flags().StringVar(domain, "js-domain", "", "`NAME` of JetStream's domain, if it is behind a leaf node")
}

// sizeValue is a flag of some bytes. It is 0 unless it is given, and -1 for "none".
type sizeValue struct{ bytes *int64 }

func (v sizeValue) String() string { return strconv.FormatInt(*v.bytes, 10) }

func (sizeValue) Type() string { return "size" }

func (v sizeValue) Set(text string) error {
	if text == "none" {
		*v.bytes = -1
		return nil
	}
	bytes, err := humanize.ParseBytes(text)
	if err != nil || bytes == 0 || bytes > math.MaxInt64 || strings.Contains(text, ",") { // which may be a decimal mark
		return errors.New("it takes a size, such as 500MB, 1.5GB or 20GiB, or none")
	}
	*v.bytes = int64(bytes)
	return nil
}

func serveEmbedded(ctx context.Context, s daemon.Service, config mesh.Config) (err error) {
	if _, _, err := net.SplitHostPort(config.Listen); err != nil {
		return usage("--listen %s: %w", config.Listen, err)
	}
	if config.Dir == "" {
		if config.Dir, err = stateDir("serve"); err != nil {
			return err
		}
	}
	s.Log.Info().Str("data", config.Dir).Msg("using an embedded server")
	if err = s.Embedded(onSignals(ctx), config); errors.Is(err, mesh.ErrNoCredentials) {
		return usage("--listen %w. Make keys with `stagebell access DIR`, and add --access DIR", err)
	}
	return err
}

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
			return s.Worker(onSignals(cmd.Context()), a.target)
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

func within(id, name string) bool { return strings.HasPrefix(id+".", name+".") }
