//go:build unix

package integration

import (
	"testing"

	"github.com/stagebell/stagebell/integration/internal/rig"
)

func TestByteOrderMarkIsNoPartOfAValue(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	path := rig.Write(t, dir, "m.yaml", `
fsm:
  name: m
  initialState: done
  context: { name: { type: string, input: true } }
  states: { done: { terminal: true, output: "{{ input }}|{{ context.name }}" } }`)
	command := rig.Stagebell(t, "run", path, "-", "--file", "name="+rig.Write(t, dir, "name.txt", "\ufeffZoë"))
	for _, command.Stdin = range []string{"\ufeffé", "\xff\xfe\xe9\x00"} {
		if got := command.Output(t); got != "é|Zoë\n" {
			t.Errorf("from %q, got %q", command.Stdin, got)
		}
	}
}
