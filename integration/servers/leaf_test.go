//go:build unix

package servers

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"github.com/nats-io/nkeys"

	"github.com/stagebell/stagebell/client"
	"github.com/stagebell/stagebell/integration/internal/rig"
)

// hubAndLeaf starts two servers, with more settings for each and for the leaf's link.
func hubAndLeaf(t *testing.T, hubSettings, leafSettings, link string) (hub, leaf *rig.Mesh) {
	address := rig.Address(t)
	hub = rig.Server(t, fmt.Sprintf("%s\nleafnodes { listen: %q }", hubSettings, address))
	leaf = rig.Server(t, fmt.Sprintf("%s\nleafnodes { remotes: [{ url: %q, %s }] }", leafSettings, "nats://"+address, link))
	leaf.Servers[0].Expect("JetStream using domains")
	return hub, leaf
}

const inHub = "jetstream { STORE, domain: hub }"

func TestWorkersAndClientsWorkAcrossALeafLink(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		leaf       string
		meshOnLeaf bool
	}{
		"a bare leaf":               {},
		"a leaf with its own store": {leaf: "jetstream { STORE, domain: edge }"},
		"a mesh on the leaf":        {leaf: "jetstream { STORE, domain: edge }", meshOnLeaf: true},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			near, far := hubAndLeaf(t, inHub, c.leaf, "")
			if c.meshOnLeaf {
				near, far = far, near
			}
			flow := define(t, echo)
			near.Coordinator(flow).Expect(rig.Leading)
			far.Worker(flow)
			echoes(t, far, "run", 20)
			rig.Await(t, "every summon to be acknowledged", func() bool { return streams(t, near)["stagebell_SUMMONS"].State.Msgs == 0 })
		})
	}
}

func TestAWorkersKeyWorksAsALeafLinks(t *testing.T) {
	t.Parallel()
	keys, flow := filepath.Join(t.TempDir(), "keys"), define(t, echo)
	rig.Stagebell(t, "access", keys, flow).Output(t)
	seed := must(must(nkeys.ParseDecoratedUserNKey([]byte(rig.Read(t, filepath.Join(keys, "worker.nk")))))(t).Seed())(t)
	hub, leaf := hubAndLeaf(t, inHub+"\n"+rig.Read(t, filepath.Join(keys, "server.conf")), "", fmt.Sprintf("nkey: %q", seed))
	hub.Coordinator(flow, "--nkey", filepath.Join(keys, "coordinator.nk"))
	leaf.Worker(flow)
	if got := hub.Stagebell("start", "echo", "far", "--wait", "--nkey", filepath.Join(keys, "operator.nk")).Output(t); got != "far\n" {
		t.Errorf("the run gave %q", got)
	}
}

func TestAWorkerSaysWhenItsPullsGetNowhere(t *testing.T) {
	t.Parallel()
	for name, settings := range map[string]string{"a bare leaf": "", "a leaf with its own store": "jetstream { STORE, domain: edge }"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			hub, leaf := hubAndLeaf(t, "jetstream { STORE }", settings, "")
			flow := define(t, echo)
			hub.Coordinator(flow)
			leaf.Worker(flow).Expect("give the mesh's JetStream a domain")
		})
	}
}

func TestACoordinatorWorksBehindALeaf(t *testing.T) {
	t.Parallel()
	monitor := rig.Address(t)
	hub, leaf := hubAndLeaf(t, fmt.Sprintf("http: %q\n%s", monitor, inHub), "jetstream { STORE, domain: edge }", "")
	flow := define(t, echo)
	p := bare(leaf, flow, "--js-domain", "hub", "--monitor", monitor).Start(t, "serve").Expect(rig.Ready)
	echoes(t, leaf, "near", 40)
	p.Restart().Expect(rig.Ready)
	echoes(t, hub, "far", 1)
	if made := streams(t, leaf); len(made) != 0 {
		t.Errorf("the leaf has the streams %v", made)
	}
	wantRefusal(t, serve(leaf), "--js-domain")
	wantRefusal(t, leaf.Stagebell("backup", filepath.Join(t.TempDir(), "backup")), "--js-domain")
	leaf.Stagebell("backup", filepath.Join(t.TempDir(), "backup"), "--js-domain", "hub").Output(t)

	// JetStream's own reply with this refusal is more than the link can carry.
	ctx, c := leaf.Client()
	must(leaf.Conn().RequestWithContext(ctx, "stagebell.input.nowhere", []byte(strings.Repeat("x", 900<<10))))(t)
	rig.Await(t, "the refusal to be listed", func() (found bool) {
		for refusal, err := range c.Refused(ctx) {
			check(t, err)
			found = len(refusal.Body) > 0
		}
		return found
	})
	must(c.Run(ctx, client.Start{Machine: "echo", Input: strings.Repeat("y", 3<<20)}))(t)
	if log := leaf.Servers[0].Log(); strings.Contains(strings.ToLower(log), "payload") {
		t.Errorf("the link was dropped:\n%s", log)
	}
}

func TestACoordinatorSaysWhenItReachesNoJetStream(t *testing.T) {
	t.Parallel()
	_, leaf := hubAndLeaf(t, inHub, "", "")
	serve(leaf).Start(t, "serve with no domain").Expect("name its domain with --js-domain").Stop()
	serve(leaf, "--js-domain", "hob").Start(t, "serve with another").Expect("no JetStream answers in the domain hob").Stop()
}
