package mesh_test

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stagebell/stagebell/client"
	"github.com/stagebell/stagebell/internal/streams"
	"github.com/stagebell/stagebell/mesh"
	"github.com/stagebell/stagebell/mesh/meshtest"
	"github.com/stagebell/stagebell/stageworker"
)

const pipeline = "agents: [{ id: line, type: sequential, sub_agents: [mark, mark] }]"

func mark(with string) stageworker.Handler {
	return stageworker.Text(func(_ context.Context, in string) (string, error) { return in + with, nil })
}

func TestParallelTestsHaveMeshesOfTheirOwn(t *testing.T) {
	for i := range 4 {
		t.Run(fmt.Sprint(i), func(t *testing.T) {
			t.Parallel()
			m := meshtest.New(t)
			m.Apply(pipeline)
			m.Handle("mark", mark(fmt.Sprint(i)))
			if got, want := *m.Run("line", "x").Output, fmt.Sprintf("x%d%d", i, i); got != want {
				t.Errorf("the output is %q, want %q", got, want)
			}
		})
	}
}

func TestAStoreHasOneOwnerAtATimeAndKeepsItsRuns(t *testing.T) {
	t.Parallel()
	config := mesh.Config{Dir: t.TempDir()}
	first := meshtest.Start(t, config)
	first.Apply(pipeline)
	id, err := first.Client().Start(t.Context(), client.Start{Machine: "line", Input: "x"})
	if err != nil {
		t.Fatal(err)
	}
	if _, err := mesh.Start(t.Context(), config); !errors.Is(err, mesh.ErrInUse) {
		t.Errorf("a second mesh on the store gave %v", err)
	}
	if err := first.Close(); err != nil {
		t.Fatal(err)
	}
	second := meshtest.Start(t, config)
	second.Handle("mark", mark("!"))
	if run, err := second.Client().Wait(t.Context(), id); err != nil || *run.Output != "x!!" {
		t.Errorf("after the restart: %+v, %v", run, err)
	}
}

func TestANewerStoreIsRefusedUntouched(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	if err := os.WriteFile(filepath.Join(dir, "stagebell.format"), []byte("999\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	if _, err := mesh.Start(t.Context(), mesh.Config{Dir: dir}); !errors.Is(err, streams.ErrIncompatible) {
		t.Errorf("got %v", err)
	}
	if entries, _ := os.ReadDir(dir); len(entries) != 1 {
		t.Errorf("the folder now holds %v", entries)
	}
}

func TestAnAddressThatCannotBeUsedIsNamed(t *testing.T) {
	t.Parallel()
	taken, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer taken.Close()
	for listen, want := range map[string]string{"4222": "HOST:PORT", ":0": "loopback", taken.Addr().String(): taken.Addr().String()} {
		if _, err := mesh.Start(t.Context(), mesh.Config{Listen: listen}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s gave %v, want %q in it", listen, err, want)
		}
	}
}
