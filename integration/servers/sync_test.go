//go:build unix

package servers

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stagebell/stagebell/integration/internal/rig"
)

// monitored starts a server with a monitoring port, and returns that port's URL.
func monitored(t *testing.T, jetstream string) (*rig.Mesh, string) {
	address := rig.Address(t)
	return rig.Server(t, fmt.Sprintf("http: %q\njetstream { %s }", address, jetstream)), "http://" + address
}

func bare(m *rig.Mesh, flags ...string) rig.Command {
	return m.Stagebell(append([]string{"serve", "--http", "off"}, flags...)...)
}

func TestANewMeshNeedsAServerThatIsKnownToSync(t *testing.T) {
	t.Parallel()
	good, goodMonitor := monitored(t, "STORE")
	lazy, lazyMonitor := monitored(t, fmt.Sprintf("store_dir: %q", t.TempDir()))
	nobody := "http://" + rig.Address(t)

	wantRefusal(t, bare(good), "sync_interval: always", "--monitor", "--trust-sync")
	wantRefusal(t, bare(good, "--monitor", nobody), "cannot confirm")
	wantRefusal(t, bare(good, "--monitor", goodMonitor+"/varz"), "gives no settings")
	wantRefusal(t, bare(good, "--monitor", good.URL), "such as http://")
	wantRefusal(t, bare(lazy, "--monitor", lazyMonitor), "before it syncs")
	wantRefusal(t, bare(lazy, "--monitor", lazyMonitor, "--trust-sync"), "before it syncs")
	wantRefusal(t, bare(lazy, "--monitor", goodMonitor), "another server")
	if r := bare(good, "--monitor", strings.Replace(nobody, "//", "//ann:sesame@", 1)).Try(t); strings.Contains(r.Stderr, "sesame") {
		t.Errorf("a password is shown: %s", r.Stderr)
	}
	if made := len(streams(t, good)) + len(streams(t, lazy)); made != 0 {
		t.Fatalf("%d streams have been made", made)
	}

	for _, monitor := range []string{goodMonitor, goodMonitor + "/jsz", strings.TrimPrefix(goodMonitor, "http://") + "/"} {
		bare(good, "--monitor", monitor, "--namespace", fmt.Sprint("n", len(monitor))).Start(t, "serve").Expect(rig.Ready).Stop()
	}

	// The operator's word is needed once. After that only a monitor that contradicts it stops serve.
	bare(lazy, "--trust-sync").Start(t, "serve").Expect(rig.Ready).Stop()
	bare(lazy).Start(t, "serve").Expect(rig.Ready).Stop()
	bare(lazy, "--monitor", nobody).Start(t, "serve").Expect("cannot confirm").Expect(rig.Ready).Stop()
	wantRefusal(t, bare(lazy, "--monitor", lazyMonitor), "before it syncs")
}
