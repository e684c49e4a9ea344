//go:build linux

package limits

import (
	"fmt"
	"io"
	"os"
	"strings"
	"testing"

	"github.com/stagebell/stagebell/client"
	"github.com/stagebell/stagebell/internal/topology"
	"github.com/stagebell/stagebell/schemas"
	"github.com/stagebell/stagebell/subjects"
)

const ns = subjects.Default

func ofBytes(n int) string {
	const agent = "agents: [{ id: a, type: command, command: [cat] }]\n#"
	return agent + strings.Repeat("x", n-len(agent))
}

func ofStates(n int) string {
	var b strings.Builder
	b.WriteString("fsm:\n  name: chain\n  initialState: s1\n  states:\n")
	for i := 1; i < n; i++ {
		fmt.Fprintf(&b, "    s%d: { transitions: [{ toState: s%d }] }\n", i, i+1)
	}
	return b.String() + fmt.Sprintf("    s%d: { terminal: true, output: the end }\n", n)
}

func ofLevels(n int) string {
	return "agents: [" + strings.Repeat("{ id: a, type: sequential, sub_agents: [", n-1) +
		"{ id: a, type: command, command: [echo, the end] }" + strings.Repeat("] }", n-1) + "]"
}

// ofChildren has a run with n generations below it.
func ofChildren(n int) string {
	return fmt.Sprintf(`
fsm:
  name: deep
  initialState: pick
  context: { depth: { type: int, input: true, default: 0 } }
  states:
    pick: { transitions: [{ toState: bottom, guards: ["context.depth == %d"] }, { toState: down }] }
    down: { call: deep, with: { depth: "{{ context.depth + 1 }}" }, transitions: [{ toState: up }] }
    up: { terminal: true }
    bottom: { terminal: true, output: the end }`, n)
}

func ofItems(items, concurrency int) string {
	return fmt.Sprintf(`
fsm:
  name: wide
  initialState: spread
  states:
    spread: { forEach: "lists.range(%d)", concurrency: %d, call: nobody, transitions: [{ toState: done }] }
    done: { terminal: true }`, items, concurrency)
}

func ofAliases() string {
	text := "x0: &a0 [x, x, x, x, x, x, x, x]\n"
	for i := range 20 {
		text += fmt.Sprintf("x%d: &a%[1]d [%s]\n", i+1, strings.Repeat(fmt.Sprintf("*a%d, ", i), 8))
	}
	return "fsm: { name: m, initialState: s, states: { s: { terminal: true } }, context: { f: { type: json, default: {" +
		strings.ReplaceAll(text, "\n", ", ") + "} } } }"
}

func TestDefinitionsAndRuns(t *testing.T) {
	const command = "agents: [{ id: a, type: command, %s }]"
	for _, c := range []struct {
		name, command, yaml string
		want                expectation
	}{
		{"4 MiB", "check", ofBytes(schemas.MaxDefinitionBytes), expectation{0, "ok", 200}},
		{"4 MiB and a byte", "check", ofBytes(schemas.MaxDefinitionBytes + 1), expectation{2, "4 MiB", 200}},
		{"aliases past 4 MiB", "check", ofAliases(), expectation{2, "4 MiB", 400}},
		{"a million brackets", "check", "fsm: " + strings.Repeat("[", 1_000_000), expectation{2, "max depth", 400}},
		{"10,000 states", "run", ofStates(schemas.MaxStates), expectation{0, "the end", 400}},
		{"10,001 states", "check", ofStates(schemas.MaxStates + 1), expectation{2, "10000", 200}},
		{"32 levels", "run", ofLevels(schemas.MaxNesting), expectation{0, "the end", 200}},
		{"33 levels", "check", ofLevels(schemas.MaxNesting + 1), expectation{2, "32", 200}},
		{"children 32 deep", "run", ofChildren(schemas.MaxNesting), expectation{0, "the end", 200}},
		{"children 33 deep", "run", ofChildren(schemas.MaxNesting + 1), expectation{1, "more than 32 deep", 200}},
		{"100,001 items", "run", ofItems(schemas.MaxItems+1, 1), expectation{1, "limit of 100000", 200}},
		{"1,001 at a time", "check", ofItems(1, schemas.MaxConcurrency+1), expectation{2, "1000", 200}},
		{"endless output", "run", fmt.Sprintf(command, `command: ["yes"]`), expectation{1, "64 MiB", 300}},
		{"endless JSON", "run", fmt.Sprintf(command, `command: ["yes"], format: json`), expectation{1, "64 MiB", 600}},
		{"a flood on standard error", "run", fmt.Sprintf(command, `command: [sh, -c, "yes | head -c 300000000 >&2; exit 7"]`), expectation{1, "exit status 7", 200}},
	} {
		t.Run(c.name, func(t *testing.T) { c.want.of(t, nil, c.command, define(t, c.yaml)) })
	}
	t.Run("an endless file", func(t *testing.T) { expectation{2, "4 MiB", 200}.of(t, endless("#"), "check", "/dev/stdin") })
}

func TestTheWidestFanOutGoesOut(t *testing.T) {
	m := unsynced(t)
	p := coordinator(t, m, define(t, ofItems(schemas.MaxItems, schemas.MaxConcurrency)))
	ctx, c := m.Client()
	id, err := c.Start(ctx, client.Start{Machine: "wide"})
	check(t, err)
	run, err := c.Show(ctx, id)
	check(t, err)
	if len(run.Waiting) != 1 || run.Waiting[0].Calls != schemas.MaxConcurrency {
		t.Errorf("the run is %s", schemas.JSON(run))
	}
	within(t, "the coordinator", peakMiB(t, p), 200)
}

const sizes = `
fsm:
  name: sizes
  initialState: ask
  context:
    note: { type: string, input: true }
    scan: { type: blob, input: true }
    rows: { type: list, input: true }
    reply: { type: string }
  states:
    ask:
      requires: [{ name: reply, from: user }]
      transitions: [{ toState: done }]
    done: { terminal: true, output: "{{ size(input) }} {{ has(context.scan) ? context.scan.size : 0 }}" }
`

func TestValues(t *testing.T) {
	m := unsynced(t)
	p := coordinator(t, m, define(t, sizes))
	js := jetStream(t, m)
	on := func(args ...string) []string { return append(args, "--server", m.URL) }
	expectation{0, "open", 200}.of(t, nil, on("start", "sizes", "--id", "open")...)

	before := stateOf(t, js, topology.ValueStream(ns)).Msgs
	expectation{1, "limit of 4 GiB", 200}.of(t, nil, on("start", "sizes", "--file", "scan="+sparse(t, 5<<30))...)
	expectation{1, "limit of 4 GiB", 200}.of(t, nil, on("start", "sizes", "--file", "scan="+sparse(t, schemas.MaxBlobBytes+1))...)
	expectation{1, "limit of 64 MiB", 200}.of(t, nil, on("start", "sizes", "--file", "note="+sparse(t, schemas.MaxValueBytes+1))...)
	expectation{1, "limit of 64 MiB", 200}.of(t, nil, on("answer", "open", "--file", "reply="+sparse(t, 3<<30))...)
	expectation{1, "did you mean sizes", 200}.of(t, nil, on("start", "size", "--file", "scan="+sparse(t, 3<<30))...)
	expectation{1, "limit of 64 MiB", 600}.of(t, endless("x"), on("start", "sizes", "-")...)
	if parts := stateOf(t, js, topology.ValueStream(ns)).Msgs - before; parts != 0 {
		t.Errorf("%d parts were uploaded in vain", parts)
	}
	expectation{1, "limit of 64 MiB", 200}.of(t, endless("x"), on("start", "sizes", "--file", "note=-")...)
	if parts := stateOf(t, js, topology.ValueStream(ns)).Msgs - before; parts > schemas.MaxValueBytes/schemas.PartBytes {
		t.Errorf("%d parts of an endless text were uploaded", parts)
	}

	dense := io.MultiReader(strings.NewReader("["), io.LimitReader(endless("0,"), schemas.MaxValueBytes-4), strings.NewReader("0]"))
	expectation{1, "limit of 5000000", 200}.of(t, dense, on("start", "sizes", "--file", "rows=-")...)
	within(t, "the coordinator", peakMiB(t, p), 600)

	blob := int64(schemas.MaxValueBytes + 1)
	if os.Getenv("STAGEBELL_SOAK") != "" {
		blob = schemas.MaxBlobBytes
	}
	expectation{0, "full", 600}.of(t, textOf(schemas.MaxValueBytes), on("start", "sizes", "-", "--id", "full", "--file", "scan="+sparse(t, blob))...)
	expectation{0, "", 200}.of(t, nil, on("answer", "full", "reply=ok")...)
	expectation{0, fmt.Sprint(schemas.MaxValueBytes, " ", blob), 200}.of(t, nil, on("wait", "full")...)
}
