//go:build unix

package integration

import (
	"slices"
	"strings"
	"testing"

	"github.com/stagebell/stagebell/integration/internal/rig"
)

// The list is of what may be linked, so it also bars a model SDK that the project has yet to take up.
func TestWorkersAndClientsLinkNoServerCELOrModelSDK(t *testing.T) {
	t.Parallel()
	const module = "github.com/stagebell/stagebell"
	light := []string{
		module, "github.com/nats-io/nats.go", "github.com/nats-io/nkeys", "github.com/nats-io/nuid",
		"github.com/klauspost/compress", "github.com/vmihailenco/", "github.com/rs/zerolog", "github.com/mattn/", "golang.org/x/",
		"github.com/hashicorp/golang-lru/", "github.com/go-json-experiment/json",
	}
	heavy := func(pkg string) []string {
		linked := strings.Fields(rig.Go(t, "list", "-deps", "-f", "{{with .Module}}{{.Path}}{{end}}", module+"/"+pkg))
		slices.Sort(linked)
		return slices.DeleteFunc(slices.Compact(linked), func(path string) bool {
			return slices.ContainsFunc(light, func(prefix string) bool { return strings.HasPrefix(path, prefix) })
		})
	}
	rig.Built(t, "stagebell") // so that a change to the sources ends a cached result
	for _, pkg := range []string{"client", "stageworker", "stageworker/command"} {
		if modules := heavy(pkg); len(modules) > 0 {
			t.Errorf("%s links %v", pkg, modules)
		}
	}
	if modules := heavy("mesh"); !slices.Contains(modules, "github.com/nats-io/nats-server/v2") || !slices.Contains(modules, "github.com/google/cel-go") {
		t.Errorf("the check misses the server or CEL in mesh: it finds %v", modules)
	}
}
