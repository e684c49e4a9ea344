//go:build unix

package integration

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/stagebell/stagebell/client"
	"github.com/stagebell/stagebell/integration/internal/rig"
	"github.com/stagebell/stagebell/internal/protocol"
	"github.com/stagebell/stagebell/internal/topology"
	"github.com/stagebell/stagebell/schemas"
	"github.com/stagebell/stagebell/stageworker"
	"github.com/stagebell/stagebell/subjects"
	"github.com/stagebell/stagebell/workflow"
)

const permitFlow = `
fsm:
  name: permit
  initialState: draft
  context: { note: { type: string } }
  states:
    draft: { call: clerk, transitions: [{ toState: decide }] }
    decide: { requires: [{ name: note, from: user }], transitions: [{ toState: seal }] }
    seal: { call: notary, input: "{{ output }}{{ context.note }}", transitions: [{ toState: done }] }
    done: { terminal: true }
agents:
  - { id: clerk, type: command, command: [tr, a, b] }
  - { id: notary, type: command, command: [tr, b, c] }
`

// guarded is a mesh with a key for each role, and no worker yet.
type guarded struct {
	*rig.Mesh
	t          *testing.T
	ctx        context.Context
	keys, flow string
}

func guard(t *testing.T, embedded bool, more ...string) *guarded {
	t.Helper()
	dir := t.TempDir()
	g := &guarded{t: t, keys: filepath.Join(dir, "keys"), flow: rig.Write(t, dir, "permit.yaml", permitFlow)}
	rig.Stagebell(t, append([]string{"access", g.keys, "--worker", "clerk", "--worker", "notary", "--submitter", "shop"}, more...)...).Output(t)
	if embedded {
		g.Mesh = rig.Embedded(t, t.TempDir(), g.flow, "--no-workers", "--access", g.keys)
	} else {
		address := rig.Address(t)
		config := rig.Write(t, dir, "nats.conf", fmt.Sprintf("listen: %q\njetstream { store_dir: %q }\ninclude keys/server.conf\n", address, t.TempDir()))
		server := rig.Command{Path: rig.Built(t, "nats-server"), Args: []string{"--config", config}}
		g.Mesh = rig.At(t, "nats://"+address, server.Start(t, "the server").Expect(rig.ServerReady))
		g.Coordinator(g.flow, "--nkey", g.key("coordinator")).Expect(rig.Leading)
	}
	var cancel context.CancelFunc
	g.ctx, cancel = context.WithTimeout(t.Context(), rig.Patience)
	t.Cleanup(cancel)
	return g
}

func (g *guarded) key(user string) string { return filepath.Join(g.keys, user+".nk") }

func (g *guarded) as(user string, args ...string) rig.Command {
	return g.Stagebell(append(args, "--nkey", g.key(user))...)
}

func (g *guarded) serve(agent string) {
	g.Worker(g.flow, "--agent", agent, "--nkey", g.key("worker-"+agent))
}

func (g *guarded) conn(user string) *nats.Conn { return signIn(g.t, g.Mesh, g.keys, user) }

func (g *guarded) client(user string) *client.Client {
	c, err := client.New(g.conn(user), client.Config{})
	g.must(err)
	return c
}

func (g *guarded) must(err error) {
	g.t.Helper()
	if err != nil {
		g.t.Fatal(err)
	}
}

// asking returns a run once it waits for its person.
func (g *guarded) asking(id string) *schemas.Run {
	g.t.Helper()
	run, err := g.client("observer").Until(g.ctx, id, func(run *schemas.Run) bool { return run.State == "decide" })
	g.must(err)
	return run
}

func signIn(t *testing.T, m *rig.Mesh, keys, user string) *nats.Conn {
	t.Helper()
	nc, err := client.Connect(m.URL, client.Key(filepath.Join(keys, user+".nk")), nats.ErrorHandler(func(*nats.Conn, *nats.Subscription, error) {}))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(nc.Close)
	return nc
}

func onBothServers(t *testing.T, test func(*testing.T, *guarded)) {
	t.Parallel()
	for name, embedded := range map[string]bool{"serve": true, "nats-server": false} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, guard(t, embedded))
		})
	}
}

func TestAccessAWholeRunWithLargeValuesNeedsOnlyEachRolesKey(t *testing.T) {
	onBothServers(t, func(t *testing.T, g *guarded) {
		const size = 3 * schemas.PartBytes
		g.serve("clerk")
		g.serve("notary")
		tail := g.as("observer", "tail").Start(t, "tail").Expect("listening")
		start := g.as("submitter", "start", "permit", "-", "--id", "big")
		start.Stdin = strings.Repeat("a", size)
		start.Output(t)
		g.asking("big")
		if list := g.as("approver", "list", "--status", "waiting").Output(t); !strings.Contains(list, "big") {
			t.Errorf("the approver's list is %q", list)
		}
		g.as("approver", "answer", "big", "--file", "note="+rig.Write(t, t.TempDir(), "note", strings.Repeat("n", size))).Output(t)
		if got := g.as("submitter", "wait", "big").Output(t); got != strings.Repeat("c", size)+strings.Repeat("n", size)+"\n" {
			t.Errorf("the output has %d bytes, and begins %.20q", len(got), got)
		}
		tail.Expect("completed")
		if history := g.as("observer", "history", "big").Output(t); !strings.Contains(history, "by user, key approver,") {
			t.Errorf("the history does not name the key that answered: %s", history)
		}
		for _, args := range [][]string{{"history", "big"}, {"show", "big"}, {"workers"}, {"graph", "--run", "big"}, {"list", "--refused"}} {
			g.as("observer", args...).Output(t)
		}
		g.as("operator", "apply", g.flow).Output(t)
		if r := g.as("observer", "cancel", "big").Try(t); r.Status != 1 || !strings.Contains(r.Stderr, "no permission for stagebell.api.control.cancel") {
			t.Errorf("an observer's cancel: %+v", r)
		}
		if r := g.as("submitter", "tail").Try(t); r.Status != 1 || !strings.Contains(r.Stderr, "no permission") {
			t.Errorf("a submitter's tail: %+v", r)
		}
	})
}

func TestAccessRunsAreFoundRepairedAndPurgedWithEachRolesKey(t *testing.T) {
	onBothServers(t, func(t *testing.T, g *guarded) {
		index := t.TempDir()
		g.Coordinator("--nkey", g.key("coordinator"), "--index", index).Expect(rig.Ready)
		inStandby := func() bool {
			files, err := filepath.Glob(filepath.Join(index, "*.db*"))
			g.must(err)
			return slices.ContainsFunc(files, func(file string) bool { return strings.Contains(rig.Read(t, file), "a secret") })
		}
		g.serve("clerk")
		g.as("submitter", "start", "permit", "a secret", "--id", "r").Output(t)
		g.asking("r")
		for user, args := range map[string][]string{"approver": {"list", "--asking", "--state", "decide"}, "observer": {"usage", "--search", "secret"}} {
			if got := g.as(user, args...).Output(t); !strings.Contains(got, "permit") {
				t.Errorf("the %s found %q", user, got)
			}
		}
		if r := g.as("observer", "cancel", "--asking", "--yes").Try(t); r.Status != 1 || !strings.Contains(r.Stderr, "no permission") {
			t.Errorf("an observer's cancel: %+v", r)
		}
		g.as("operator", "cancel", "--asking", "--yes").Output(t)
		rig.Await(t, "the standby to read the archive", inStandby)
		g.as("operator", "purge", "--status", "cancelled", "--yes", "--wait").Output(t)
		if inStandby() {
			t.Error("the standby's index still has the run's text")
		}
	})
}

func TestAccessKeysWorkInTheNATSCLI(t *testing.T) {
	t.Parallel()
	g := guard(t, true)
	g.serve("clerk")
	g.serve("notary")
	g.NATS("--nkey", g.key("submitter"), "request", "stagebell.input.permit.plain", "a").Output(t)
	g.asking("plain")
	g.NATS("--nkey", g.key("approver"), "request", "stagebell.answer.plain.note", "!").Output(t)
	if got := g.NATS("--nkey", g.key("observer"), "request", "stagebell.api.read.wait", `{"run":"plain","waitMs":4000}`).Output(t); !strings.Contains(got, `"output":"c!"`) {
		t.Errorf("the run is %s", got)
	}
}

// A run with no submitter would be found by a trigger's where, and would share its thread with all.
func TestAccessAStartOnASubjectIsItsSubmittersToo(t *testing.T) {
	onBothServers(t, func(t *testing.T, g *guarded) {
		ns, shop := subjects.Default, g.conn("submitter-shop")
		for _, start := range [][2]string{{ns.Input("permit", ""), "a"}, {ns.Input("permit", "by"), "b"}, {ns.Start("permit"), `{"thread": "chat"}`}} {
			_, err := shop.RequestWithContext(g.ctx, start[0], []byte(start[1]))
			g.must(err)
		}
		var threads []string
		rig.Await(t, "the runs", func() bool {
			threads = nil
			for run, err := range g.client("observer").List(g.ctx, client.Filter{}) {
				g.must(err)
				_, err = g.client("submitter-shop").Show(g.ctx, run.ID)
				g.must(err)
				if _, err := g.client("submitter").Show(g.ctx, run.ID); schemas.CodeOf(err) != schemas.CodeNotFound {
					t.Fatalf("another submitter gets %v", err)
				}
				threads = append(threads, run.Thread)
			}
			return len(threads) == 3
		})
		if !slices.Contains(threads, "submitter-shop/chat") {
			t.Errorf("the threads are %q", threads)
		}
	})
}

func TestAccessAGoWorkflowIsServedWithAWorkersKey(t *testing.T) {
	t.Parallel()
	w := workflow.New("shout")
	w.Agent("crier", func(_ context.Context, call *stageworker.Call) (stageworker.Result, error) {
		call.Stream("hear ye")
		return stageworker.Result{Output: "cried"}, nil
	})
	w.State("cry").Call("crier").Then("stress")
	w.State("stress").Do(func(_ context.Context, s *workflow.Step) (string, error) { return s.Output() + "!", nil }).Then("done")
	w.End("done")
	g := guard(t, true, "--worker", "town="+strings.Join(w.Agents(), ","))
	g.must(w.Apply(g.ctx, g.client("operator"), stageworker.New(g.conn("operator"), stageworker.Config{})))
	var tails []*rig.Process
	for _, user := range []string{"observer", "approver", "operator"} {
		tails = append(tails, g.as(user, "tail").Start(t, user).Expect("listening"))
	}
	worker := stageworker.New(g.conn("worker-town"), stageworker.Config{})
	g.must(w.Handle(worker))
	stopped := make(chan error)
	go func() { stopped <- worker.Run(g.ctx) }()
	defer func() {
		worker.Abort()
		g.must(<-stopped)
	}()
	if got := g.as("submitter", "start", "shout", "--wait").Output(t); got != "cried!\n" {
		t.Errorf("the output is %q", got)
	}
	for _, tail := range tails {
		tail.Expect("hear ye")
	}
}

func TestAccessEachRolePublishesOnlyWhatIsItsOwn(t *testing.T) {
	onBothServers(t, func(t *testing.T, g *guarded) {
		ns := subjects.Default
		const submitter, approver, observer, clerk = "submitter", "approver", "observer", "worker-clerk"
		may := map[string][]string{
			ns.Input("permit", "r"): {submitter}, ns.Start("permit"): {submitter}, topology.API(ns, topology.APIStart): {submitter},
			ns.Answer("r", "note"): {approver}, ns.Answer("r", ""): {approver}, topology.API(ns, topology.APIAnswer): {submitter, approver},
			topology.API(ns, topology.APIPut): {submitter, approver}, topology.API(ns, topology.APIShow): {submitter, approver, observer},
			topology.API(ns, topology.APIList): {approver, observer}, topology.API(ns, topology.APIHistory): {submitter, approver, observer},
			topology.API(ns, topology.APICancel):  {submitter},
			topology.API(ns, topology.APIRefused): {observer}, topology.API(ns, topology.APIUsage): {observer}, topology.API(ns, "read.future"): {observer},
			topology.Write(ns, "clerk", "r"): {clerk}, topology.Worker(ns, "clerk"): {clerk}, topology.Pull(ns, "clerk"): {clerk}, ns.Tokens("r"): {clerk},
			"$JS.ACK.stagebell_SUMMONS.clerk.1.1.1.1.0": {clerk},
		}
		for _, nobodys := range []string{
			topology.Write(ns, "notary", "r"), topology.Worker(ns, "notary"), topology.Pull(ns, "notary"), "$JS.ACK.stagebell_SUMMONS.notary.1.1.1.1.0",
			"$JS.ACK.stagebell_SUMMONS.notary.stagebell_SUMMONS.clerk.1.1.0", "$JS.ACK._.hash.stagebell_SUMMONS.notary.1.1.1.1.0",
			topology.API(ns, topology.APIApply), topology.API(ns, topology.APIRetry), topology.API(ns, topology.APIFork),
			topology.API(ns, topology.APIMigrate), topology.API(ns, "control.future"), topology.SubmitterAPI(ns, "submitter-shop", topology.APIShow),
			ns.Event("permit", "r", schemas.EventCompleted), ns.Outbox("permit", schemas.EventCompleted), topology.Summon(ns, "clerk", "r", "t"),
			topology.Cancel(ns, "notary", "r", "t"), topology.Record(ns, "r"), topology.Memory(ns, "k"), topology.Value(ns, "r.u1.0"), topology.Catalog(ns), "other.input.permit",
			"$JS.API.DIRECT.GET." + topology.RunStream(ns), "$JS.API.STREAM.MSG.GET." + topology.RunStream(ns), "$JS.API.CONSUMER.CREATE." + topology.RunStream(ns),
			"$JS.API.STREAM.PURGE." + topology.SummonStream(ns), topology.API(ns, topology.APIPurge), topology.Archive(ns),
			topology.Coordinator(ns, "all"), topology.Meta(ns, "k"), "$JS.API.DIRECT.GET." + topology.ArchiveStream(ns),
			"$JS.API.STREAM.MSG.GET." + topology.ArchiveStream(ns), "$JS.API.CONSUMER.CREATE." + topology.ArchiveStream(ns),
			topology.StartBy(ns.Start("permit"), "submitter-shop"), topology.StartBy(ns.Input("permit", ""), "submitter-shop"),
			topology.Arrived(ns, "permit"), topology.Early(ns, "permit"), topology.Chosen(ns, "permit"), topology.Receipts(ns),
			"$JS.API.DIRECT.GET." + topology.TriggerStream(ns), "$JS.API.DIRECT.GET." + topology.EarlyStream(ns), "$JS.API.STREAM.PURGE." + topology.ReceiptStream(ns),
		} {
			may[nobodys] = nil
		}
		for _, user := range []string{submitter, approver, observer, clerk} {
			nc := g.conn(user)
			for subject, users := range may {
				g.must(errors.Join(nc.Publish(subject, nil), nc.Flush()))
				denied := errors.Is(nc.LastError(), nats.ErrPermissionViolation) && strings.Contains(nc.LastError().Error(), `"`+subject+`"`)
				if denied == slices.Contains(users, user) {
					t.Errorf("%s on %s: denied is %v", user, subject, denied)
				}
			}
		}
	})
}

func TestAccessNobodyHearsWhatIsMeantForAnother(t *testing.T) {
	t.Parallel()
	g := guard(t, true)
	conns, heard := map[string]*nats.Conn{}, map[string]*nats.Subscription{}
	for _, user := range []string{"submitter-shop", "worker-notary", "observer"} {
		var err error
		conns[user] = g.conn(user)
		heard[user], err = conns[user].SubscribeSync(">")
		g.must(errors.Join(err, conns[user].Flush()))
	}
	g.serve("clerk")
	g.as("submitter", "start", "permit", "a", "--id", "mine").Output(t)
	g.as("operator", "tail", "mine").Start(t, "tail").Expect("waiting")
	g.as("operator", "cancel", "mine").Output(t)
	rig.Await(t, "an event for the observer", func() bool { n, _, _ := heard["observer"].Pending(); return n > 0 })
	for user, sub := range heard {
		g.must(conns[user].Flush())
		for msg, err := sub.NextMsg(0); err == nil; msg, err = sub.NextMsg(0) {
			if user != "observer" || !strings.HasPrefix(msg.Subject, "stagebell.event.") {
				t.Errorf("%s heard %s", user, msg.Subject)
			}
		}
	}
}

func TestAccessASubmitterHasOnlyItsOwnRuns(t *testing.T) {
	t.Parallel()
	g := guard(t, true)
	large := strings.Repeat("a", 2*schemas.PartBytes)
	start := client.Start{Machine: "permit", ID: "order-1", Input: "a"}
	mine, other := g.client("submitter-shop"), g.client("submitter")
	for range 2 {
		_, err := mine.Start(g.ctx, start)
		g.must(err)
	}
	_, errShow := other.Show(g.ctx, "order-1")
	_, errWait := other.Wait(g.ctx, "order-1")
	_, errRepeat := other.Run(g.ctx, start)
	_, errUpload := other.Start(g.ctx, client.Start{Machine: "permit", ID: "order-1", Input: large})
	_, errRead := other.OpenBlob(g.ctx, "order-1", schemas.Blob{Ref: "u1", Size: 1}).Read(make([]byte, 1))
	for want, errs := range map[string][]error{"there is no run": {errShow, errWait}, "choose another id": {errRepeat}, "not yours": {errUpload, errRead}} {
		for _, err := range errs {
			if err == nil || !strings.Contains(err.Error(), want) {
				t.Errorf("got %v, want %q", err, want)
			}
		}
	}
	for user, part := range map[string]string{
		"submitter-shop": `{"run":"order-1","id":"u-journal-00"}`, "approver": `{"run":"order-1","id":"u-journal-00"}`, "submitter": `{"id":"u1"}`,
	} {
		reply, err := g.conn(user).RequestMsgWithContext(g.ctx, &nats.Msg{
			Subject: topology.API(subjects.Default, topology.APIPut), Header: nats.Header{protocol.PartHeader: {part}}, Data: []byte("x"),
		})
		g.must(err)
		if reply.Header.Get(protocol.CodeHeader) != string(schemas.CodeInvalid) {
			t.Errorf("%s stored %s: %s", user, part, reply.Data)
		}
	}
}

func TestAccessAReplySubjectLendsNoRights(t *testing.T) {
	onBothServers(t, func(t *testing.T, g *guarded) {
		ns := subjects.Default
		g.serve("clerk")
		g.as("submitter", "start", "permit", "a", "--id", "r").Output(t)
		g.asking("r")
		operator := g.conn("operator")
		type ask struct{ user, subject, body string }
		for _, a := range []ask{
			{"submitter", ns.Input("nothing", ""), "x"},
			{"worker-clerk", topology.Pull(ns, "clerk"), `{"batch":1,"no_wait":true}`},
			{"observer", topology.API(ns, topology.APIShow), `{"run":"r"}`},
		} {
			nc := g.conn(a.user)
			for _, reply := range []string{ns.Answer("r", "note"), topology.Record(ns, "r"), topology.Write(ns, "notary", "r"), topology.Summon(ns, "notary", "r", "t"), topology.Archive(ns), "other.answer.r.note"} {
				inMesh, err := operator.SubscribeSync(reply)
				atHome, err2 := nc.SubscribeSync(reply)
				g.must(errors.Join(err, err2, operator.Flush(), nc.PublishRequest(a.subject, reply, []byte(a.body))))
				_, err = atHome.NextMsgWithContext(g.ctx)
				g.must(errors.Join(err, operator.Flush()))
				if msg, err := inMesh.NextMsg(0); err == nil {
					t.Errorf("%s had %q published on %s", a.user, msg.Data, reply)
				}
			}
		}
		if run := g.asking("r"); run.Status != schemas.StatusWaiting || len(run.Context) > 0 {
			t.Errorf("the run is now %+v", run)
		}

		// Inside the mesh's account, as on a server with no accounts, it is the coordinator that declines.
		borrowed, err := operator.SubscribeSync("other.answer.r.note")
		g.must(errors.Join(err, operator.PublishRequest(topology.API(ns, topology.APIShow), borrowed.Subject, []byte("{"))))
		_, err = operator.RequestWithContext(g.ctx, topology.API(ns, topology.APIShow), []byte(`{"run":"r"}`))
		g.must(err)
		if msg, err := borrowed.NextMsg(100 * time.Millisecond); err == nil {
			t.Errorf("the coordinator published %q in another namespace", msg.Data)
		}
	})
}

func TestAccessTheInboxTakesNoRollupOrSchedule(t *testing.T) {
	t.Parallel()
	g := guard(t, true)
	nc := g.conn("submitter")
	for _, header := range []nats.Header{
		{"Nats-Rollup": {"all"}},
		{"Nats-Schedule": {"@at 2000-01-01T00:00:00Z"}, "Nats-Schedule-Target": {subjects.Default.Answer("r", "note")}},
	} {
		reply, err := nc.RequestMsgWithContext(g.ctx, &nats.Msg{Subject: subjects.Default.Input("permit", ""), Header: header, Data: []byte("a")})
		g.must(err)
		if !strings.Contains(string(reply.Data), `"error"`) {
			t.Errorf("%v gave %s", header, reply.Data)
		}
	}
}

// The server takes an ack on a worker's own consumer for any summon with a lower sequence.
func TestAccessASummonThatAnotherWorkerAckedComesAgain(t *testing.T) {
	t.Parallel()
	g := guard(t, true)
	js, err := jetstream.New(g.conn("operator"))
	g.must(err)
	queue, err := js.Stream(g.ctx, topology.SummonStream(subjects.Default))
	g.must(err)
	g.serve("clerk")
	g.as("submitter", "start", "permit", "a", "--id", "first").Output(t)
	g.asking("first")
	g.as("approver", "answer", "first", "note=!").Output(t)
	var summon *jetstream.RawStreamMsg
	rig.Await(t, "the notary's summon", func() bool {
		summon, err = queue.GetLastMsgForSubject(g.ctx, topology.Summon(subjects.Default, "notary", "first", "*"))
		return err == nil
	})
	g.as("submitter", "start", "permit", "a", "--id", "second").Output(t)
	g.asking("second")
	_, err = g.conn("worker-clerk").RequestWithContext(g.ctx, fmt.Sprintf("$JS.ACK.stagebell_SUMMONS.clerk.1.%d.1.1.0", summon.Sequence), []byte("+ACK"))
	g.must(err)
	g.serve("notary")
	if got := g.as("submitter", "wait", "first").Output(t); got != "c!\n" {
		t.Errorf("the output is %q", got)
	}
}

func TestAccessAReloadAddsAndRevokesUsers(t *testing.T) {
	t.Parallel()
	g := guard(t, false)
	g.serve("clerk")
	revoked := rig.Write(t, t.TempDir(), "copy.nk", rig.Read(t, g.key("submitter-shop")))
	rig.Stagebell(t, "access", g.keys, "--remove", "submitter-shop", "--submitter", "late").Output(t)
	for n := 1; n <= 2; n++ { // the first makes a new account, and only the second connects its imports
		g.Servers[0].Signal(syscall.SIGHUP)
		rig.Await(t, "a reload", func() bool { return strings.Count(g.Servers[0].Log(), "Reloaded server configuration") == n })
	}
	g.as("submitter-late", "start", "permit", "a", "--id", "r").Output(t)
	g.asking("r")
	if r := g.Stagebell("start", "permit", "a", "--nkey", revoked).Try(t); r.Status != 1 || !strings.Contains(r.Stderr, "does not accept") {
		t.Errorf("with a revoked key: %+v", r)
	}
}
