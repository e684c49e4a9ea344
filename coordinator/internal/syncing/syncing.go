// Package syncing finds out whether a NATS server syncs each write before it acknowledges it. Only its
// monitoring port tells.
package syncing

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/rs/zerolog"

	"github.com/stagebell/stagebell/internal/task"
)

const (
	timeout  = 3 * time.Second
	maxReply = 1 << 20
)

// Check is of the JetStream that a connection reaches.
type Check struct {
	// Monitors are URLs, one for each node.
	Monitors []string
	Conn     *nats.Conn
	Domain   string // JetStream's
	Log      zerolog.Logger
}

// node is what a monitor says at /jsz.
type node struct {
	monitor string

	ID     string `json:"server_id"`
	Config *struct {
		SyncAlways bool `json:"sync_always"`
		Domain     string
	}
	Cluster struct {
		Name string
		Size int `json:"cluster_size"`
	} `json:"meta_cluster"`
}

// Run refuses a server that is seen not to sync. If proof is needed, it also refuses one that cannot be seen.
// An error that is not [task.Lasting] may pass, as when a node is still starting.
func (c Check) Run(ctx context.Context, needsProof bool) error {
	seen, nodes := map[string]bool{}, 1
	var silent error
	for _, monitor := range c.Monitors {
		n, err := read(ctx, monitor)
		if err == nil {
			err = c.judge(n)
		}
		switch {
		case task.Lasting(err):
			return err
		case err != nil:
			silent = errors.Join(silent, err)
		default:
			seen[n.ID], nodes = true, max(nodes, n.Cluster.Size)
		}
	}
	switch {
	case needsProof && len(c.Monitors) == 0:
		return task.Final(errors.New("no new mesh is made on a server that may acknowledge what a power cut would lose. " +
			"Give its JetStream sync_interval: always, and then add --monitor with the URL of its monitoring port, or --trust-sync"))
	case needsProof && len(seen) == 0:
		return task.Final(fmt.Errorf("cannot confirm that the server has sync_interval: always: %w", silent))
	case needsProof && silent != nil:
		return silent
	case silent != nil:
		c.Log.Warn().Err(silent).Msg("cannot confirm that the server has sync_interval: always")
	case len(seen) > 0 && len(seen) < nodes:
		c.Log.Warn().Msgf("sync_interval: always is confirmed on %d of %d nodes: give --monitor for each", len(seen), nodes)
	}
	return nil
}

func (c Check) judge(n node) error {
	switch {
	case !c.reaches(n):
		return task.Final(fmt.Errorf("--monitor %s is that of another server than the one with this mesh's JetStream", n.monitor))
	case !n.Config.SyncAlways:
		return task.Final(fmt.Errorf("the server at %s acknowledges writes before it syncs them, so a power cut would lose some: "+
			"give its JetStream sync_interval: always", n.monitor))
	}
	return nil
}

// reaches reports whether a node is part of the JetStream in question.
func (c Check) reaches(n node) bool {
	if c.Domain != c.Conn.ConnectedDomain() {
		return n.Config.Domain == c.Domain
	}
	return n.ID == "" || n.ID == c.Conn.ConnectedServerId() || n.Cluster.Name != "" && n.Cluster.Name == c.Conn.ConnectedClusterName()
}

func read(ctx context.Context, monitor string) (n node, err error) {
	monitor = strings.TrimSpace(monitor)
	if !strings.Contains(monitor, "://") {
		monitor = "http://" + monitor
	}
	address, err := url.Parse(monitor)
	if err != nil || address.Host == "" || address.Scheme != "http" && address.Scheme != "https" {
		return n, task.Final(errors.New("--monitor takes the URL of a server's monitoring port, such as http://nats-1:8222"))
	}
	address.Path = strings.TrimSuffix(strings.TrimSuffix(address.Path, "/"), "/jsz") + "/jsz"
	n.monitor = address.Redacted()
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, address.String(), nil)
	if err != nil {
		return n, err
	}
	reply, err := http.DefaultClient.Do(request)
	if err != nil {
		return n, fmt.Errorf("--monitor: %w", err)
	}
	defer reply.Body.Close()
	if json.NewDecoder(io.LimitReader(reply.Body, maxReply)).Decode(&n) != nil || n.Config == nil {
		return n, fmt.Errorf("--monitor %s gives no settings of JetStream's (%s): is it the port that the server's `http` names?", n.monitor, reply.Status)
	}
	return n, nil
}
