//go:build unix

package integration

import (
	"encoding/json"
	"io"
	"net/http"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stagebell/stagebell/client"
	"github.com/stagebell/stagebell/integration/internal/rig"
	"github.com/stagebell/stagebell/internal/natstest"
	"github.com/stagebell/stagebell/schemas"
	"github.com/stagebell/stagebell/subjects"
)

const counterFlow = `
agents:
  - { id: clerk, type: command, command: [python3, clerk.py], format: jsonl, calls: [payout] }
  - { id: bank, type: command, command: [cat] }
---
fsm:
  name: counter
  initialState: serve
  policy: { concurrency: { max: 1, lend: true } }
  states:
    serve: { call: clerk, transitions: [{ toState: done }] }
    done: { terminal: true }
---
fsm:
  name: payout
  initialState: pay
  context: { amount: { type: int, input: true } }
  states:
    pay: { call: bank, input: "paid {{ context.amount }}", transitions: [{ toState: done }] }
    done: { terminal: true }
---
fsm:
  name: bell
  initialState: done
  triggers:
    - { name: asked, event: { machine: counter, type: waiting }, start: { input: "{{ message.run }} {{ message.waiting[0].tool }} {{ message.waiting[0].arguments.amount }}" } }
  states:
    done: { terminal: true, output: "{{ input }}" }
`

const clerkProgram = `
import json, sys
for line in sys.stdin:
    call = json.loads(line)
    met = call.get("outcomes", {})
    if "paid" in met:
        result = {"output": met["paid"]["value"] + " for " + call["saved"]}
    elif "ok" not in met:
        schema = {"properties": {"amount": {"type": "integer"}}}
        result = {"needs": {"ok": {"tool": "pay", "arguments": {"amount": 80}, "schema": schema}}}
    elif met["ok"].get("approved"):
        result = {"needs": {"paid": {"call": "payout", "arguments": met["ok"]["value"]}}, "saved": call["input"]}
    else:
        result = {"output": "refused: " + met["ok"].get("reason", "")}
    print(json.dumps({"id": call["id"], **result}))
`

func TestRunIsTakenUpWithTheAnswerToAnApproval(t *testing.T) {
	t.Parallel()
	natstest.Program(t, "python3")
	dir := t.TempDir()
	rig.Write(t, dir, "clerk.py", clerkProgram)
	run := func(args ...string) rig.Result {
		c := rig.Stagebell(t, append([]string{"run", rig.Write(t, dir, "counter.yaml", counterFlow), "--machine", "counter", "--id", "r"}, args...)...)
		c.Env = []string{"XDG_STATE_HOME=" + dir}
		return c.Try(t)
	}
	parked := run("ann", "--json")
	if parked.Status != 3 {
		t.Fatalf("got %+v", parked)
	}
	field := jsonLines[schemas.Run](t, parked.Stdout)[0].Waiting[0].Field
	if got := run("--answer", field+"=approve"); got.Status != 0 || got.Stdout != "paid 80 for ann\n" {
		t.Errorf("got %+v", got)
	}
}

func TestAnApprovalIsAnOrdinaryQuestion(t *testing.T) {
	t.Parallel()
	natstest.Program(t, "python3")
	dir, address := t.TempDir(), rig.Address(t)
	rig.Write(t, dir, "clerk.py", clerkProgram)
	g := &guarded{t: t, ctx: t.Context(), keys: filepath.Join(dir, "keys"), flow: rig.Write(t, dir, "counter.yaml", counterFlow)}
	rig.Stagebell(t, "access", g.keys, "--submitter", "shop").Output(t)
	g.Mesh = rig.Embedded(t, t.TempDir(), g.flow, "--access", g.keys, "--http", address)
	operator, shop := g.client("operator"), g.client("submitter-shop")

	fields := map[string]string{}
	for _, id := range []string{"cli", "subject", "http"} { // each lends the key to the next
		_, err := shop.Start(g.ctx, client.Start{Machine: "counter", ID: id, Input: id})
		g.must(err)
		run, err := operator.Until(g.ctx, id, func(run *schemas.Run) bool { return run.Rest == schemas.RestParked })
		g.must(err)
		w := run.Waiting[0]
		if run.Status != schemas.StatusWaiting || w.From != schemas.FromUser || w.Type != "approval" || w.Tool != "pay" || string(w.Arguments) != `{"amount":80}` {
			t.Fatalf("the run is %s", schemas.JSON(run))
		}
		fields[id] = w.Field
	}
	asking := jsonLines[schemas.Summary](t, g.as("approver", "list", "--asking", "--json").Output(t))
	if len(asking) != 3 || asking[0].Waiting[0].Field != fields["http"] || fields["cli"] == fields["http"] {
		t.Errorf("list --asking gives %s, for the fields %v", schemas.JSON(asking), fields)
	}
	if shown := g.as("approver", "show", "cli").Output(t); !strings.Contains(shown, `pay {"amount":80}`) {
		t.Errorf("show does not say what is to be approved:\n%s", shown)
	}
	if shown := g.as("submitter-shop", "show", "cli", "--json").Output(t); strings.Contains(shown, "amount") {
		t.Errorf("a submitter sees the arguments: %s", shown)
	}
	for user, refused := range map[string][2]string{
		"submitter-shop": {"approve", "does not ask its submitter"},
		"approver":       {`{"verdict": "approve", "arguments": {"amount": "all"}}`, "arguments.amount"},
	} {
		if got := g.as(user, "answer", "cli", fields["cli"]+"="+refused[0]).Try(t); got.Status == 0 || !strings.Contains(got.Stderr, refused[1]) {
			t.Errorf("the answer %s of the %s gives %+v", refused[0], user, got)
		}
	}

	g.Servers[0].Kill()
	g.Servers[0].Restart().Expect(rig.Ready)
	g.as("approver", "answer", "cli", fields["cli"]+`={"verdict": "approve", "arguments": {"amount": 8}}`).Output(t)
	_, err := g.conn("approver").Request(subjects.Default.Answer("subject", fields["subject"]), []byte("approve\n"), rig.Patience)
	g.must(err)
	body := schemas.JSON(map[string]any{"context": map[string]any{fields["http"]: json.RawMessage(`{"verdict": "reject", "reason": "too much"}`)}})
	request, err := http.NewRequestWithContext(g.ctx, http.MethodPost, "http://"+address+"/v1/runs/http/answer", strings.NewReader(body))
	g.must(err)
	request.Header.Set("Authorization", "Bearer "+strings.TrimSpace(rig.Read(t, filepath.Join(g.keys, "approver.token"))))
	reply, err := http.DefaultClient.Do(request)
	g.must(err)
	defer reply.Body.Close()
	if text, _ := io.ReadAll(reply.Body); reply.StatusCode != http.StatusOK {
		t.Fatalf("the answer over HTTP gives %s", text)
	}

	operator = g.client("operator")
	for id, want := range map[string]string{"cli": "paid 8 for cli", "subject": "paid 80 for subject", "http": "refused: too much"} {
		if run, err := operator.Wait(g.ctx, id); err != nil || run.Output == nil || *run.Output != want {
			t.Errorf("run %s is %s, and should give %q: %v", id, schemas.JSON(run), want, err)
		}
	}
	rung := map[string]int{}
	rig.Await(t, "the trigger's runs", func() bool {
		clear(rung)
		for row, err := range operator.List(g.ctx, client.Filter{Machine: "bell", Status: schemas.StatusCompleted}) {
			g.must(err)
			run, err := operator.Show(g.ctx, row.ID)
			g.must(err)
			rung[*run.Output]++
		}
		return len(rung) >= len(fields)
	})
	if got := schemas.JSON(rung); got != `{"cli pay 80":1,"http pay 80":1,"subject pay 80":1}` {
		t.Errorf("the trigger has heard %s", got)
	}
}
