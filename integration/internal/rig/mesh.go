//go:build unix

package rig

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/nats-io/nats.go"

	"github.com/stagebell/stagebell/client"
	"github.com/stagebell/stagebell/internal/natstest"
)

// What processes print, for [Process.Expect].
const (
	ServerReady = "Server is ready" // nats-server
	Ready       = "INF ready"       // stagebell serve and stagebell worker
	Leading     = "INF leading"     // a coordinator, at the start of each term
)

// Mesh is one NATS server or a cluster. Its constructors return once every server listens.
type Mesh struct {
	// URL names every server.
	URL     string
	Servers []*Process
	t       testing.TB
	started int
}

// Single starts one nats-server that syncs every commit, and no coordinator.
func Single(t testing.TB) *Mesh {
	t.Helper()
	return Server(t, "jetstream { STORE }")
}

// Server starts a nats-server with some settings, in which STORE stands for a folder and the right syncing.
func Server(t testing.TB, settings string) *Mesh {
	t.Helper()
	address, dir := Address(t), t.TempDir()
	settings = strings.ReplaceAll(settings, "STORE", fmt.Sprintf("store_dir: %q, sync_interval: always", dir))
	config := Write(t, dir, "nats.conf", fmt.Sprintf("server_name: %q\nlisten: %q\n%s\n", strings.NewReplacer(".", "-", ":", "-").Replace(address), address, settings))
	server := Command{Path: Built(t, "nats-server"), Args: []string{"--config", config}}
	return At(t, "nats://"+address, server.Start(t, "the server").Expect(ServerReady))
}

// Cluster starts three nodes on deploy/nats.conf, and no coordinator.
func Cluster(t testing.TB) *Mesh {
	t.Helper()
	return cluster(t, func(_, _ int, target string) string { return target })
}

// Partitionable is [Cluster] on a network that the test controls.
func Partitionable(t testing.TB) (*Mesh, *Network) {
	t.Helper()
	network := newNetwork(t)
	// Nodes also dial the addresses that they hear of from each other. Nobody listens on this one.
	return cluster(t, network.link, "--cluster_advertise", Address(t)), network
}

func cluster(t testing.TB, link func(from, to int, target string) string, args ...string) *Mesh {
	t.Helper()
	listens, config := []string{Address(t), Address(t), Address(t)}, openNodeConfig(t)
	var urls []string
	var nodes []*Process
	for i, listen := range listens {
		var routes []string
		for j, target := range listens {
			routes = append(routes, link(i, j, target))
		}
		name, address := NodeName(i), Address(t)
		node := Command{Path: Built(t, "nats-server"), Args: append([]string{"--config", config}, args...), Env: []string{
			"NODE_NAME=" + name, "STORE_DIR=" + strconv.Quote(t.TempDir()), "CLIENT_ADDRESS=" + address, "CLUSTER_ADDRESS=" + listen,
			"MONITOR_ADDRESS=" + Address(t),
			`CLUSTER_ROUTES=["nats://` + strings.Join(routes, `", "nats://`) + `"]`,
		}}
		urls, nodes = append(urls, "nats://"+address), append(nodes, node.Start(t, name).Expect(ServerReady))
	}
	return At(t, strings.Join(urls, ","), nodes...)
}

// openNodeConfig is deploy/nats.conf with no users, and with routes from the environment.
func openNodeConfig(t testing.TB) string {
	t.Helper()
	dir := t.TempDir()
	if err := os.Mkdir(filepath.Join(dir, "access"), 0o700); err != nil {
		t.Fatal(err)
	}
	Write(t, dir, "access/server.conf", "")
	Write(t, dir, "access/cluster.conf", "routes: $CLUSTER_ROUTES\n")
	return Write(t, dir, "nats.conf", Read(t, filepath.Join(Root(t), "deploy", "nats.conf")))
}

// NodeName is what a cluster calls the server with an index.
func NodeName(i int) string { return fmt.Sprint("node-", i+1) }

// Embedded starts `stagebell serve` on a store: the mesh's one server, and its coordinator.
func Embedded(t testing.TB, store string, args ...string) *Mesh {
	t.Helper()
	address := Address(t)
	serve := Stagebell(t, append([]string{"serve", "--listen", address, "--data", store}, args...)...)
	return At(t, "nats://"+address, serve.Start(t, "serve").Expect(Ready))
}

// At is a mesh whose servers the test has started itself.
func At(t testing.TB, url string, servers ...*Process) *Mesh {
	return &Mesh{t: t, URL: url, Servers: servers}
}

// Stagebell is the stagebell command, pointed at the mesh.
func (m *Mesh) Stagebell(args ...string) Command {
	m.t.Helper()
	return Stagebell(m.t, append([]string{"--server", m.URL}, args...)...)
}

// NATS is the nats CLI, pointed at the mesh. Without that program the test is skipped.
func (m *Mesh) NATS(args ...string) Command {
	m.t.Helper()
	return Command{Path: natstest.Program(m.t, "nats"), Args: append([]string{"--server", m.URL}, args...)}
}

// Coordinator starts `stagebell serve --no-workers`, and returns once it leads or stands by.
func (m *Mesh) Coordinator(args ...string) *Process {
	m.t.Helper()
	return m.start("coordinator", append([]string{"serve", "--no-workers", "--trust-sync"}, args...))
}

// Worker starts `stagebell worker`, and returns once a coordinator has welcomed it.
func (m *Mesh) Worker(args ...string) *Process {
	m.t.Helper()
	return m.start("worker", append([]string{"worker"}, args...))
}

func (m *Mesh) start(role string, args []string) *Process {
	m.t.Helper()
	m.started++
	return m.Stagebell(args...).Start(m.t, fmt.Sprint(role, " ", m.started)).Expect(Ready)
}

// Conn opens a connection that outlasts restarts, once a server listens.
func (m *Mesh) Conn() (nc *nats.Conn) {
	m.t.Helper()
	Await(m.t, "a connection to "+m.URL, func() bool {
		var err error
		nc, err = client.Connect(m.URL, nats.ErrorHandler(func(*nats.Conn, *nats.Subscription, error) {})) // the default prints each failed write
		return err == nil
	})
	m.t.Cleanup(nc.Close)
	return nc
}

// Client returns a client that outlasts restarts, and a context for it that ends after [Patience].
func (m *Mesh) Client() (context.Context, *client.Client) {
	m.t.Helper()
	c, err := client.New(m.Conn(), client.Config{Patience: Patience})
	if err != nil {
		m.t.Fatal(err)
	}
	ctx, cancel := context.WithTimeout(m.t.Context(), Patience)
	m.t.Cleanup(cancel)
	return ctx, c
}
