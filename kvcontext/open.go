// Package kvcontext keeps a mesh's state on a real JetStream server: the KV bucket with each run's context, the
// streams beside it, the inbox and the work queue.
package kvcontext

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/stagebell/stagebell/internal/bus"
	"github.com/stagebell/stagebell/internal/naming"
	"github.com/stagebell/stagebell/internal/streams"
	"github.com/stagebell/stagebell/internal/topology"
	"github.com/stagebell/stagebell/subjects"
)

// requestTimeout is how long JetStream may take to answer.
const requestTimeout = 2 * time.Second

// Options are the settings of a namespace's streams.
type Options struct {
	// Domain is that of a JetStream behind a leaf link. By default it is the connected server's own.
	Domain string
	// Replicas, if not 0, is given to every stream, also to one that exists. Otherwise a mesh keeps its
	// number, and a new one has three in a cluster.
	Replicas int
	// MaxBytes, if positive, is divided among the streams, also those that exist. With 0 a mesh keeps its
	// total, and a negative one lifts it.
	MaxBytes int64
	// Setback hears of what [Inbox.Follow] keeps failing at. Without it, Follow returns a refusal.
	Setback func(err error, what string)
	// Disk is set for a server in this process.
	Disk Disk
}

// site is the JetStream that holds a namespace, and what the streams share.
type site struct {
	nc      *nats.Conn
	js      jetstream.JetStream
	api     string // begins the subject of each request
	ns      subjects.Namespace
	options Options
	streams []*stream // as in the table

	// account is as it was found, in the tier of the streams.
	account jetstream.Tier
	// narrow is set behind a leaf link that cannot carry the largest message as base64.
	narrow bool
	// replicas falls to 1 if it is a guess, and JetStream turns out to be in no cluster.
	replicas atomic.Int32
	guessed  bool
	maxBytes int64
	// shares has each stream's limit, once maxBytes has been divided.
	shares atomic.Pointer[map[*stream]int64]
}

// Open returns a namespace's streams on a server. It makes none: see [Inbox.Ensure].
func Open(ctx context.Context, nc *nats.Conn, ns subjects.Namespace, options Options) (*streams.Streams, error) {
	if err := checkServer(nc.ConnectedServerVersion()); err != nil {
		return nil, err
	}
	if err := bus.CheckPayload(nc); err != nil {
		return nil, fmt.Errorf("%w: %w", streams.ErrIncompatible, err)
	}
	if options.Domain == nc.ConnectedDomain() {
		options.Domain = ""
	}
	if err := naming.Check("JetStream domain", cmp.Or(options.Domain, "own")); err != nil {
		return nil, fmt.Errorf("%w: %w", streams.ErrIncompatible, err)
	}
	at := &site{nc: nc, api: topology.JetStream(options.Domain), ns: ns, options: options}
	var err error
	if at.js, err = jetstream.NewWithAPIPrefix(nc, at.api, jetstream.WithDefaultTimeout(requestTimeout)); err != nil {
		return nil, err
	}
	all := new(streams.Streams)
	for i, row := range slices.Concat(table, optional) {
		s := &stream{site: at, config: row.config(ns), weight: row.weight, optional: i >= len(table)}
		s.unscaled.Store(options.Replicas != 0)
		row.place(all, s)
		at.streams = append(at.streams, s)
	}
	if all.Domain, err = at.survey(ctx, all.Meta.(*stream)); err != nil {
		return nil, err
	}
	return all, nil
}

// survey finds what the account allows, and the settings of a mesh that exists. It returns JetStream's domain.
func (at *site) survey(ctx context.Context, meta *stream) (domain string, err error) {
	account, err := at.accountInfo(ctx)
	if err != nil {
		return "", err
	}
	remote := account.Domain != at.nc.ConnectedDomain()
	at.narrow = remote && at.nc.MaxPayload() < encodedBytes
	// A lone leaf node has a cluster's name, too.
	mayCluster := remote || at.nc.ConnectedClusterName() != ""
	replicas := at.options.Replicas
	if replicas > 1 && !mayCluster {
		return "", errNoCluster
	}
	at.maxBytes = at.options.MaxBytes
	info, err := meta.info(ctx)
	switch {
	case err == nil:
		replicas, at.maxBytes = cmp.Or(replicas, info.Config.Replicas), cmp.Or(at.maxBytes, totalOf(info.Config))
	case !errors.Is(err, streams.ErrNoStream):
		return "", err
	case replicas == 0:
		replicas, at.guessed = 1, true
		if _, allowed := tierOf(account, 3); allowed && mayCluster {
			replicas = 3
		}
	}
	at.replicas.Store(int32(replicas))
	at.account, _ = tierOf(account, replicas)
	return account.Domain, at.checkAccount(info == nil)
}

func (at *site) accountInfo(ctx context.Context) (*jetstream.AccountInfo, error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	account, err := repeat(ctx, at.js.AccountInfo)
	switch denied := at.denied(err, at.api); {
	case err == nil:
		return account, nil
	case denied != nil:
		return nil, denied
	case at.options.Domain != "":
		return nil, fmt.Errorf("no JetStream answers in the domain %s: is that its name, and is the leaf link up? (%w)", at.options.Domain, err)
	}
	return nil, fmt.Errorf("is JetStream enabled, and has its cluster a leader? Behind a leaf node, name its domain with --js-domain (%w)", err)
}

// tierOf returns an account's limits for streams with so many replicas, and whether it may have any.
func tierOf(account *jetstream.AccountInfo, replicas int) (_ jetstream.Tier, allowed bool) {
	if len(account.Tiers) == 0 {
		return account.Tier, true
	}
	tier, allowed := account.Tiers[fmt.Sprint("R", replicas)]
	return tier, allowed
}

// leastConsumers lets the inbox be read while one machine's starts catch up.
const leastConsumers = 2

// checkAccount refuses what would otherwise show only once half a mesh has been made, or under load.
func (at *site) checkAccount(fresh bool) error {
	switch limits := at.account.Limits; {
	case fresh && limits.MaxStreams > 0 && limits.MaxStreams-at.account.Streams < len(table):
		return fmt.Errorf("%w: a mesh needs %d streams, and the account has room for %d: raise its max_streams",
			streams.ErrIncompatible, len(table), max(limits.MaxStreams-at.account.Streams, 0))
	case limits.MaxConsumers > 0 && limits.MaxConsumers < leastConsumers:
		return fmt.Errorf("%w: the account's max_consumers is %d: raise it to one for each agent, and to at least %d",
			streams.ErrIncompatible, limits.MaxConsumers, leastConsumers)
	}
	return nil
}

func checkServer(version string) error {
	var major, minor int
	if _, err := fmt.Sscanf(version, "%d.%d", &major, &minor); err != nil {
		return nats.ErrDisconnected
	}
	if major < 2 || major == 2 && minor < 15 {
		return fmt.Errorf("%w: the NATS server is version %s, and Stagebell needs 2.15 or later", streams.ErrIncompatible, version)
	}
	return nil
}
