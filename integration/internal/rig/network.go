//go:build unix

package rig

import (
	"net"
	"sync"
	"testing"
)

// Network carries the routes between a cluster's nodes through proxies, so that a test can cut them.
// Clients are not affected: one that is connected to an isolated node stays so.
type Network struct {
	t        testing.TB
	changed  sync.Cond
	isolated int // a node's index, or -1
}

func newNetwork(t testing.TB) *Network {
	n := &Network{t: t, changed: sync.Cond{L: new(sync.Mutex)}, isolated: -1}
	t.Cleanup(n.Heal)
	return n
}

// Isolate holds back all bytes between one node and the others. No connection is closed, as none is
// when a cable is pulled.
func (n *Network) Isolate(node int) {
	n.changed.L.Lock()
	defer n.changed.L.Unlock()
	n.isolated = node
	n.changed.Broadcast()
}

// Heal lets through what was held back.
func (n *Network) Heal() { n.Isolate(-1) }

// link returns the address at which one node reaches another.
func (n *Network) link(from, to int, target string) string {
	n.t.Helper()
	listener, err := net.Listen("tcp", Address(n.t))
	if err != nil {
		n.t.Fatal(err)
	}
	n.t.Cleanup(func() { listener.Close() })
	go func() {
		for {
			near, err := listener.Accept()
			if err != nil {
				return
			}
			far, err := net.Dial("tcp", target)
			if err != nil {
				near.Close()
				continue
			}
			go n.carry(near, far, from, to)
			go n.carry(far, near, from, to)
		}
	}()
	return listener.Addr().String()
}

func (n *Network) carry(src, dst net.Conn, a, b int) {
	defer dst.Close()
	for buffer := make([]byte, 64<<10); ; {
		size, errRead := src.Read(buffer)
		n.changed.L.Lock()
		for n.isolated == a || n.isolated == b {
			n.changed.Wait()
		}
		n.changed.L.Unlock()
		if _, err := dst.Write(buffer[:size]); err != nil || errRead != nil {
			return
		}
	}
}
