package door

import (
	"testing"

	"github.com/stagebell/stagebell/coordinator/internal/service"
	"github.com/stagebell/stagebell/internal/topology"
)

func TestWaitersLeaveStartsTheirPlaces(t *testing.T) {
	if left := new(Door).leaderEndpoints()[topology.APIStart].most - service.MaxWaiters; left < commands.most {
		t.Errorf("%d places are left", left)
	}
}
