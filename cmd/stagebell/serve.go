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
	"github.com/stagebell/stagebell/stageworker"
)

type serveFlags struct {
	service daemon.Service
	// embedded is for a server of its own, and outside for any other.
	embedded           mesh.Config
	outside            coordinator.Config
	ports              portFlags
	appContext         string
	noWorkers, replace bool
}

func (a *app) serveCommand() *cobra.Command {
	var f serveFlags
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
		RunE:              action(func(cmd *cobra.Command, paths []string) error { return a.serve(cmd, &f, paths) }),
	}
	flags := cmd.Flags()
	flags.StringVar(&f.embedded.Listen, "listen", "127.0.0.1:4222", "`HOST:PORT` of the embedded server, on loopback unless it has --access; port 0 picks one")
	flags.StringVar(&f.embedded.Access, "access", "", "the users of the embedded server and the HTTP API: a `DIR` that access made, or a NATS configuration file")
	flags.StringVar(&f.embedded.CertFile, "listen-cert", "", "`FILE` with the embedded server's TLS certificate")
	flags.StringVar(&f.embedded.KeyFile, "listen-key", "", "`FILE` with that certificate's key")
	flags.StringVar(&f.embedded.Dir, "data", "", "`DIR` of the embedded server's store (default: $XDG_STATE_HOME/stagebell/serve)")
	flags.BoolVar(&f.embedded.AcceptLoss, "accept-loss", false, "serve a damaged store without what is lost, and keep copies of the damaged files")
	flags.StringVar(&f.embedded.Index, "index", "", "`DIR` for the index of runs (default: in --data, or with --server, $XDG_STATE_HOME/stagebell/index)")
	flags.IntVar(&f.outside.Replicas, "replicas", 0, "copies of each stream (default: as the mesh has; for a new one, 3 in a cluster, else 1)")
	flags.Var(sizeValue{&f.service.MaxBytes}, "max-bytes", "`SIZE` of storage to divide among the streams, such as 20GB, or none (default: as the mesh has)")
	flags.StringSliceVar(&f.outside.ServerMonitors, "monitor", nil, "`URL` of each NATS node's monitoring port, to confirm that it syncs every write")
	flags.BoolVar(&f.outside.TrustSync, "trust-sync", false, "make a new mesh on your word that the server has sync_interval: always")
	domainFlag(cmd, &f.outside.Domain)
	flags.BoolVar(&f.noWorkers, "no-workers", false, "leave the agents to other processes")
	flags.DurationVar(&f.service.Lease, "lease", 10*time.Second, "how long a silent worker keeps a call")
	replaceFlag(cmd, &f.replace)
	f.ports.add(cmd)
	appFlag(cmd, &f.appContext)
	concurrencyFlag(cmd, &f.service.Concurrency, stageworker.DefaultConcurrency)
	_, _ = cmd.MarkFlagDirname("data"), cmd.MarkFlagDirname("index")
	return cmd
}

// check is told which flags were given, and whether the server is an outside one.
func (f *serveFlags) check(given func(flag string) bool, target daemon.Target, isOutside bool) error {
	switch named := target.Named(); {
	case named && slices.ContainsFunc([]string{"listen", "data", "listen-cert", "listen-key"}, given):
		return usage("--listen, --data and --listen-cert are for an embedded server, so they do not go with --server or --context")
	case named && given("access") && !hasTokens(f.embedded.Access):
		return usage("with --server or --context, --access gives only the tokens for HTTP, and %s has no %s", f.embedded.Access, access.TokensFile)
	case !isOutside && target.Login != daemon.Login{}:
		return usage("credentials and --tls flags sign in to the server that --server names: give the embedded server its users with --access, and TLS with --listen-cert")
	case !isOutside && slices.ContainsFunc([]string{"monitor", "trust-sync", "js-domain"}, given):
		return usage("--monitor, --trust-sync and --js-domain are for the server that --server names: the embedded one needs none")
	case (f.embedded.CertFile == "") != (f.embedded.KeyFile == ""):
		return usage("--listen-cert and --listen-key go together")
	case f.outside.Replicas < 0 || f.outside.Replicas > 5 || f.outside.Replicas > 1 && !isOutside:
		return usage("--replicas is from 1 to 5, and more than 1 needs a cluster, named with --server")
	case f.service.Lease < 100*time.Millisecond:
		return usage("--lease is %s: it must be at least 100ms", f.service.Lease)
	}
	return f.ports.check()
}

func (a *app) serve(cmd *cobra.Command, f *serveFlags, paths []string) error {
	given, named := cmd.Flags().Changed, a.target.Named()
	forEmbedded := slices.ContainsFunc([]string{"listen", "data", "access", "listen-cert", "listen-key"}, given)
	isOutside := named || !forEmbedded && os.Getenv("NATS_URL") != ""
	if err := f.check(given, a.target, isOutside); err != nil {
		return err
	}
	set, err := a.load(paths)
	if err != nil {
		return err
	}
	s := f.service
	s.Namespace, s.Sources, s.Log = a.namespace, replacing(set.Sources, f.replace), logger(a.stderr, zerolog.InfoLevel)
	s.Doors = doors.Config{Offer: f.ports.offer, Descriptions: set.Descriptions, Version: version()}
	if !f.noWorkers {
		s.Entries = agents.Hashes(set.Agents)
		if s.Handlers, err = agents.New(set.Agents, a.namespace); err != nil {
			return asUsage(err)
		}
	}
	keys := f.embedded.Access
	if key := cmp.Or(a.target.NKey, os.Getenv("NATS_NKEY")); isOutside && keys == "" && key != "" && hasTokens(filepath.Dir(key)) {
		keys = filepath.Dir(key)
	}
	closePorts, err := f.ports.listen(&s, keys)
	if err != nil {
		return err
	}
	defer closePorts()
	if s.App, err = daemon.DialApp(f.appContext, s.Log); err != nil {
		return asUsage(err)
	}
	defer s.App.Close()
	defer a.trace(cmd.Context())()
	if !isOutside {
		return a.serveEmbedded(cmd.Context(), s, f.embedded)
	}
	s.Log.Info().Msg("using the outside server that " + either(named, "the command line", "NATS_URL") + " names")
	f.outside.Index, f.outside.AcceptLoss = indexDir(f.embedded.Index, s.Log), f.embedded.AcceptLoss
	return s.Coordinator(a.signals(cmd.Context()), a.target, f.outside)
}

// indexDir is where a coordinator with no store of its own keeps its index. With no such folder it returns "", and the index is temporary.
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

// sizeValue is a flag that takes a number of bytes. It is 0 unless it is given, and -1 for "none".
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

func (a *app) serveEmbedded(ctx context.Context, s daemon.Service, config mesh.Config) (err error) {
	if _, _, err := net.SplitHostPort(config.Listen); err != nil {
		return usage("--listen %s: %w", config.Listen, err)
	}
	if config.Dir == "" {
		if config.Dir, err = stateDir("serve"); err != nil {
			return err
		}
	}
	s.Log.Info().Str("data", config.Dir).Msg("using an embedded server")
	if err = s.Embedded(a.signals(ctx), config); errors.Is(err, mesh.ErrNoCredentials) {
		return usage("--listen %w. Make keys with `stagebell access DIR`, and add --access DIR", err)
	}
	return err
}
