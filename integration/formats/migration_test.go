//go:build unix

package formats

import (
	"context"
	"net"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/nats-io/nats.go"

	"github.com/stagebell/stagebell/coordinator"
	"github.com/stagebell/stagebell/integration/internal/rig"
	"github.com/stagebell/stagebell/internal/topology"
)

// change matches a request that changes what a server stores.
var change = regexp.MustCompile(`PUB (\$JS\.API\.STREAM\.(?:CREATE|UPDATE|DELETE|PURGE)\S+|\$KV\.\S+|` + regexp.QuoteMeta(topology.Archive(ns)) + `) `)

// fuse is a coordinator's connection, which breaks for good once it has carried a change that no earlier one has.
type fuse struct {
	net.Conn
	seen  map[string]bool
	blown chan string
}

func (f *fuse) Dial(network, address string) (_ net.Conn, err error) {
	f.Conn, err = net.Dial(network, address)
	return f, err
}

func (f *fuse) Write(data []byte) (int, error) {
	if len(f.blown) > 0 {
		return 0, net.ErrClosed
	}
	n, err := f.Conn.Write(data)
	for _, found := range change.FindAllSubmatch(data, -1) {
		if subject := string(found[1]); !f.seen[subject] {
			f.seen[subject] = true
			f.blown <- subject
			break
		}
	}
	return n, err
}

// One coordinator after another opens the store, and each dies right after the first change that is new. The last
// has put the old revisions in the archive.
func TestAMigrationMayBeCutShortAfterAnyChange(t *testing.T) {
	dir := unpack(t, 1)
	m, _ := bare(t, dir)
	seen := map[string]bool{}
	for !seen[topology.Archive(ns)] {
		f := &fuse{seen: seen, blown: make(chan string, 1)}
		nc, err := nats.Connect(m.URL, nats.SetCustomDialer(f), nats.NoReconnect(), nats.ErrorHandler(func(*nats.Conn, *nats.Subscription, error) {}))
		check(t, err)
		ctx, cancel := context.WithCancel(t.Context())
		var life sync.WaitGroup
		life.Go(func() {
			if c, err := coordinator.Start(ctx, nc, coordinator.Config{}); err == nil {
				<-ctx.Done()
				c.Close()
			}
		})
		rig.Await(t, "a new change", func() bool { return len(f.blown) > 0 })
		nc.Close()
		cancel()
		life.Wait()
		t.Log("cut short after", <-f.blown)
	}
	if !seen[topology.Meta(ns, "format")] || !seen["$JS.API.STREAM.CREATE."+topology.ArchiveStream(ns)] {
		t.Errorf("the changes are %v", seen)
	}
	m.Servers[0].Signal(syscall.SIGINT)
	m.Servers[0].Wait()
	finish(t, dir).checkKeys(1)
}

// Here the server dies too, as soon as each of the files that are new in the folder has appeared.
func TestServeMayBeKilledWhileItMigratesItsFolder(t *testing.T) {
	dir := unpack(t, 1)
	folder := filepath.Join("jetstream", "$G", "streams")
	for _, name := range []string{
		"index", "stagebell.tally", filepath.Join("index", string(ns)+".1.db"), filepath.Join(folder, topology.ArchiveStream(ns)),
		filepath.Join(folder, topology.ArchiveStream(ns), "msgs", "*.blk"),
	} {
		serve := rig.Stagebell(t, "serve", "--listen", rig.Address(t), "--data", dir).Start(t, "serve")
		rig.Await(t, name, func() bool {
			found, _ := filepath.Glob(filepath.Join(dir, name))
			return serve.Gone() || slices.ContainsFunc(found, func(path string) bool {
				info, err := os.Stat(path)
				return err == nil && (info.Size() > 0 || !strings.HasSuffix(name, ".blk"))
			})
		})
		if serve.Gone() {
			t.Fatalf("serve has ended before it made %s", name)
		}
		serve.Kill()
	}
	finish(t, dir).checkKeys(1)
}
