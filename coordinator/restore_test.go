package coordinator_test

import (
	"bytes"
	"testing"

	"github.com/stagebell/stagebell/coordinator"
	"github.com/stagebell/stagebell/internal/topology"
)

func TestARestoreFollowsOneThatHasLeftNoBucket(t *testing.T) {
	r := newRig(t)
	leader := r.lead(gate)
	r.start("gate", "parked")
	var backup bytes.Buffer
	r.check(coordinator.Backup(r.ctx, r.nc, coordinator.Config{}, &backup))
	leader.Close()
	must(r.js.Publish(r.ctx, topology.Meta(ns, "leader"), []byte(`{"v":1,"restoring":true,"checked":true}`)))(t)
	r.check(r.js.DeleteStream(r.ctx, topology.RunStream(ns)))

	r.check(coordinator.Restore(r.ctx, r.nc, coordinator.Config{}, bytes.NewReader(backup.Bytes())))
	r.lead(gate)
	if run := must(r.Show(r.ctx, "parked"))(t); run.Machine != "gate" || run.Status.Ended() {
		t.Errorf("got %+v", run)
	}
}
