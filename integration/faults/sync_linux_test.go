package faults

import (
	"fmt"
	"maps"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/nats-io/nats.go"

	"github.com/stagebell/stagebell/integration/internal/rig"
	"github.com/stagebell/stagebell/internal/codec"
	"github.com/stagebell/stagebell/internal/natstest"
	"github.com/stagebell/stagebell/internal/protocol"
	"github.com/stagebell/stagebell/internal/topology"
	"github.com/stagebell/stagebell/schemas"
)

// A power cut keeps only what was synced. So each request here has a mark in its body and in its reply
// subject, and the trace must show the first written and synced before the second goes to a socket.
func TestAcknowledgementsFollowTheirSyncs(t *testing.T) {
	t.Parallel()
	address := rig.Address(t)
	serve, finish := traced(t, rig.Stagebell(t, "serve", machines, "--no-workers", "--listen", address, "--data", t.TempDir()))
	serve.Expect(rig.Ready)
	marks := sendMarks(t, rig.At(t, "nats://"+address).Conn())

	fates, ways := finish(), map[string]int{}
	for _, mark := range marks {
		f := fates[mark]
		if f == nil || !f.acknowledged || !f.syncedFirst {
			t.Fatalf("%s: %+v", mark, f)
		}
		ways[fmt.Sprint(strings.Split(mark, "_")[1], map[bool]string{true: " in a batch", false: " singly"}[f.batched])]++
	}
	t.Log(ways)
	for _, what := range []string{"start", "answer", "result"} {
		if ways[what+" singly"] == 0 || ways[what+" in a batch"] == 0 {
			t.Errorf("no %s was committed singly, or none in a batch", what)
		}
	}
}

func TestTheTraceShowsUpAServerThatDoesNotSync(t *testing.T) {
	t.Parallel()
	address := rig.Address(t)
	config := rig.Write(t, t.TempDir(), "nats.conf", fmt.Sprintf("listen: %q\njetstream { store_dir: %q }\n", address, t.TempDir()))
	server, finish := traced(t, rig.Command{Path: rig.Built(t, "nats-server"), Args: []string{"--config", config}})
	m := rig.At(t, "nats://"+address, server.Expect(rig.ServerReady))
	m.Coordinator(machines).Expect(rig.Leading)
	sendMarks(t, m.Conn())

	if !slices.ContainsFunc(slices.Collect(maps.Values(finish())), func(f *fate) bool { return f.acknowledged && f.file != "" && !f.syncedFirst }) {
		t.Error("every acknowledgement seems to follow a sync")
	}
}

// sendMarks plays caller and worker, one request at a time and then many at once. A mark is mark_KIND_N_.
func sendMarks(t *testing.T, nc *nats.Conn) (marks []string) {
	replies := must(nc.SubscribeSync("reply.*"))(t)
	summons := must(nc.SubscribeSync(topology.Summon(ns, "step", "*", "*")))(t)
	for round, n := range []int{1, 1, 1, 150, 150} {
		all := func(what string, request func(run, mark string) (subject string, body []byte)) {
			for i := range n {
				mark := fmt.Sprintf("mark_%s_%d_", what, len(marks))
				subject, body := request(fmt.Sprint("run-", round, "-", i), mark)
				check(t, nc.PublishRequest(subject, "reply."+mark, body))
				marks = append(marks, mark)
			}
			for range n {
				if reply := must(replies.NextMsg(rig.Patience))(t); len(reply.Header) > 0 {
					t.Fatalf("%s: %v %s", reply.Subject, reply.Header, reply.Data)
				}
			}
		}
		all("start", func(run, mark string) (string, []byte) {
			return topology.API(ns, topology.APIStart), fmt.Appendf(nil, `{"machine":"mail","id":%q,"input":%q}`, run, mark)
		})
		must(nc.Request(topology.Worker(ns, "step"), []byte(schemas.JSON(schemas.Hello{Worker: "test", Slots: n})), rig.Patience))(t)
		all("answer", func(run, mark string) (string, []byte) {
			return topology.API(ns, topology.APIAnswer), fmt.Appendf(nil, `{"run":%q,"text":{"letter":%q}}`, run, mark)
		})
		tokens := map[string]string{}
		for len(tokens) < n {
			var summon schemas.Summon
			check(t, codec.Unpack(must(summons.NextMsg(rig.Patience))(t).Data, &summon))
			if strings.HasPrefix(summon.Run, fmt.Sprint("run-", round, "-")) {
				tokens[summon.Run] = summon.Token
			}
		}
		all("result", func(run, mark string) (string, []byte) {
			return topology.Write(ns, "step", run), codec.Pack(&protocol.Write{V: schemas.Version, Token: tokens[run], Holder: "test", Output: &schemas.Value{Inline: mark}})
		})
		all("large", func(run, mark string) (string, []byte) {
			return topology.API(ns, topology.APIStart), fmt.Appendf(nil, `{"machine":"parked","id":"large-%s","input":"%s%9000s"}`, run, mark, ".")
		})
		all("inbox", func(run, mark string) (string, []byte) { return ns.Input("parked", "inbox-"+run), []byte(mark) })
	}
	return marks
}

// traced starts a command under strace. Finish stops it, and tells what became of each mark.
func traced(t *testing.T, c rig.Command) (p *rig.Process, finish func() map[string]*fate) {
	trace := filepath.Join(t.TempDir(), "trace")
	// With -D the process that the rig starts, and kills, is the command itself.
	c.Path, c.Args = natstest.Program(t, "strace"), append([]string{
		"-D", "-f", "--seccomp-bpf", "-y", "-s", "16777216", "-e", "trace=write,writev,pwrite64,fsync,fdatasync", "-o", trace, c.Path,
	}, c.Args...)
	p = c.Start(t, "the traced server")
	return p, func() map[string]*fate {
		p.Kill()
		end := regexp.MustCompile(fmt.Sprintf(`(?m)^%d +\+\+\+ killed`, p.PID()))
		rig.Await(t, "the end of the trace", func() bool { return end.MatchString(rig.Read(t, trace)) })
		return readTrace(rig.Read(t, trace))
	}
}

// fate is what a trace shows of a mark.
type fate struct {
	file                      string // of a stream, where it was first written
	batched, synced           bool
	acknowledged, syncedFirst bool
}

var (
	callBegins = regexp.MustCompile(`^(\w+)\(\d+<(.*?)>[,) ]`)
	callFailed = regexp.MustCompile(`\) += (-1 \w+ \(.*\)|\?.*)\n$`)
	nextVector = regexp.MustCompile(`", iov_len=\d+\}, \{iov_base="`)
	anyMark    = regexp.MustCompile(`mark_[a-z]+_\d+_`)
	replyMark  = regexp.MustCompile(`MSG reply\.(mark_[a-z]+_\d+_)`)
	streamFile = regexp.MustCompile(`/streams/[^/]+/msgs/\d+\.blk$`)
)

// readTrace counts a sync only for writes that had returned before it began, and only once it has
// returned itself. A reply counts from when its write begins.
func readTrace(trace string) map[string]*fate {
	fates, written := map[string]*fate{}, map[string][]*fate{}
	fateOf := func(mark string) *fate {
		if fates[mark] == nil {
			fates[mark] = new(fate)
		}
		return fates[mark]
	}
	onReturn := map[string]func(){} // by thread
	for line := range strings.Lines(trace) {
		thread, call, _ := strings.Cut(line, " ")
		switch m := callBegins.FindStringSubmatch(strings.TrimLeft(call, " ")); {
		case m == nil: // the second half of a call that another thread's cut in two
		case strings.HasSuffix(m[1], "sync"):
			covered := written[m[2]]
			onReturn[thread] = func() {
				for _, f := range covered {
					f.synced = true
				}
			}
		case streamFile.MatchString(m[2]):
			onReturn[thread] = func() {
				for _, mark := range anyMark.FindAllString(call, -1) {
					if f := fateOf(mark); f.file == "" {
						f.file, f.batched, written[m[2]] = m[2], strings.Contains(call, "Nats-Batch-Id"), append(written[m[2]], f)
					}
				}
			}
		case strings.HasPrefix(m[2], "socket:"):
			for _, reply := range replyMark.FindAllStringSubmatch(nextVector.ReplaceAllString(call, ""), -1) {
				if f := fateOf(reply[1]); !f.acknowledged {
					f.acknowledged, f.syncedFirst = true, f.synced
				}
			}
		}
		if returned := onReturn[thread]; returned != nil && !strings.HasSuffix(call, "<unfinished ...>\n") {
			delete(onReturn, thread)
			if !callFailed.MatchString(call[max(0, len(call)-100):]) {
				returned()
			}
		}
	}
	return fates
}
