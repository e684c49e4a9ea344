package mesh_test

import (
	"bytes"
	"os"
	"testing"

	"github.com/stagebell/stagebell/client"
	"github.com/stagebell/stagebell/mesh/meshtest"
)

func TestAKillBetweenAStreamsSettingsAndTheirChecksumLosesNothing(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	config := keeping(t, dir)
	config.MaxBytes = 1 << 30
	m := meshtest.Start(t, config)
	must(m.Client().Run(t.Context(), client.Start{Machine: "keep", ID: "kept", Input: "whole"}))(t)
	check(t, m.Close())
	sum := in(dir, runs, "meta.sum")
	before := must(os.ReadFile(sum))(t)

	config.MaxBytes = -1 // which takes one update
	check(t, meshtest.Start(t, config).Close())
	if bytes.Equal(before, must(os.ReadFile(sum))(t)) {
		t.Fatal("the settings have not changed")
	}
	check(t, os.WriteFile(sum, before, 0o600))

	if run := must(meshtest.Start(t, config).Client().Show(t.Context(), "kept"))(t); *run.Output != "whole" {
		t.Errorf("got %q", *run.Output)
	}
}
