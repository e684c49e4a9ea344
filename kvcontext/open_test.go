package kvcontext

import (
	"errors"
	"testing"

	"github.com/stagebell/stagebell/internal/streams"
)

func TestAServerThatIsTooOldIsRefused(t *testing.T) {
	for version, ok := range map[string]bool{"2.9.20": false, "2.14.9": false, "1.99.0": false, "2.15.0": true, "2.15.3-RC.1": true, "3.0.0": true} {
		if err := checkServer(version); errors.Is(err, streams.ErrIncompatible) == ok {
			t.Errorf("server %s gave %v", version, err)
		}
	}
}
