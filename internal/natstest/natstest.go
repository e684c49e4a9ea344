// Package natstest gives tests real NATS servers, and the other programs that they need.
package natstest

import (
	"os"
	"os/exec"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
)

// Program returns the path of a program. If it is missing the test is skipped or, where
// STAGEBELL_NO_SKIP is set, fails.
func Program(t testing.TB, name string) string {
	t.Helper()
	path, err := exec.LookPath(name)
	if err != nil {
		Missing(t, name+" is not on the PATH")
	}
	return path
}

// Missing skips a test that this machine cannot run or, where STAGEBELL_NO_SKIP is set, fails it.
func Missing(t testing.TB, why string) {
	t.Helper()
	if os.Getenv("STAGEBELL_NO_SKIP") != "" {
		t.Fatal(why)
	}
	t.Skip(why)
}

// Server starts a JetStream server with no Stagebell on it, on loopback, until the test ends.
func Server(t testing.TB) *server.Server {
	t.Helper()
	s, err := server.NewServer(&server.Options{
		Host: "127.0.0.1", Port: server.RANDOM_PORT, JetStream: true, StoreDir: t.TempDir(),
		SyncAlways: true, NoSigs: true, NoLog: true,
	})
	if err != nil {
		t.Fatal(err)
	}
	s.Start()
	t.Cleanup(func() {
		s.Shutdown()
		s.WaitForShutdown()
	})
	if !s.ReadyForConnections(time.Minute) {
		t.Fatal("the server did not start")
	}
	return s
}

// Connect opens a connection that reconnects without end, until the test ends.
func Connect(t testing.TB, url string) *nats.Conn {
	t.Helper()
	nc, err := nats.Connect(url, nats.MaxReconnects(-1), nats.ReconnectWait(50*time.Millisecond))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(nc.Close)
	return nc
}
