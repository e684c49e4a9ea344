//go:build unix

package faults

import (
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/stagebell/stagebell/client"
	"github.com/stagebell/stagebell/integration/internal/rig"
	"github.com/stagebell/stagebell/internal/task"
	"github.com/stagebell/stagebell/internal/topology"
	"github.com/stagebell/stagebell/schemas"
)

const (
	triggerMachines = "integration/faults/testdata/triggers.yaml"
	hookKey         = "the key of the fault tests' hooks"
)

func init() {
	_ = os.Setenv("FAULTS_HOOK_SECRET", "whsec_"+base64.StdEncoding.EncodeToString([]byte(hookKey)))
}

// delivery is a message for a hook or, with a subject, for the stream.
type delivery struct {
	hook, subject string
	order         int
	mark          string
}

// deliveries returns four messages for each order, each twice, in an order that has many answers come first.
func deliveries(orders int) (all []delivery, early int) {
	for n := range orders {
		start := delivery{hook: "hooked", order: n}
		if n%2 == 0 {
			start = delivery{subject: "shop.created", order: n}
		}
		own := []delivery{start, {hook: "paid", order: n, mark: "a"}, {subject: "shop.shipped", order: n, mark: "b"}, {hook: "paid", order: n, mark: "c"}}
		if n%2 == 1 {
			own[3] = delivery{subject: "shop.shipped", order: n, mark: "c"}
		}
		all = append(append(all, own...), own...)
	}
	const reach = 4000 // further than the messages between two faults
	dice := rand.New(rand.NewPCG(1, 2))
	for i := range all {
		j := min(i+dice.IntN(reach), len(all)-1)
		all[i], all[j] = all[j], all[i]
	}
	sent, started := map[delivery]bool{}, map[int]bool{}
	for _, d := range all {
		started[d.order] = started[d.order] || d.mark == ""
		if !sent[d] && !started[d.order] {
			early++
		}
		sent[d] = true
	}
	return all, early
}

// try reports whether a message has been acknowledged.
func (s *site) try(ctx context.Context, d delivery, web *http.Client, address string) bool {
	id, body := fmt.Sprint(d.order, d.mark), fmt.Sprintf(`{"number": %d, "mark": %q}`, d.order, d.mark)
	if d.subject != "" {
		var options []jetstream.PublishOpt
		if d.mark != "" { // a start is stored twice, and known by the id that it gives its run
			options = append(options, jetstream.WithMsgID(id))
		}
		_, err := s.js.Publish(ctx, d.subject, []byte(body), options...)
		return err == nil
	}
	now, mac := strconv.FormatInt(time.Now().Unix(), 10), hmac.New(sha256.New, []byte(hookKey))
	mac.Write([]byte(id + "." + now + "." + body))
	request, _ := http.NewRequestWithContext(ctx, http.MethodPost, "http://"+address+"/hooks/order/"+d.hook, strings.NewReader(body))
	request.Header = http.Header{"Webhook-Id": {id}, "Webhook-Timestamp": {now}, "Webhook-Signature": {"v1," + base64.StdEncoding.EncodeToString(mac.Sum(nil))}}
	reply, err := web.Do(request)
	if err != nil {
		return false
	}
	defer reply.Body.Close()
	text, _ := io.ReadAll(reply.Body)
	if reply.StatusCode != http.StatusOK && reply.StatusCode != http.StatusServiceUnavailable {
		s.t.Errorf("a hook replies %s: %s", reply.Status, text)
	}
	return reply.StatusCode == http.StatusOK
}

func TestTriggersTakeEachMessageOnce(t *testing.T) {
	t.Parallel()
	twoCoordinators := func(t *testing.T, m *rig.Mesh) (*site, []string) {
		s, ports := &site{t: t, Mesh: m}, []string{rig.Address(t), rig.Address(t)}
		for _, port := range ports {
			s.coordinators = append(s.coordinators, s.Coordinator(triggerMachines, "--lease", "2s", "--public", port))
		}
		return s.staff(brisk, 0), ports
	}
	t.Run("on a server", func(t *testing.T) {
		t.Parallel()
		s, ports := twoCoordinators(t, rig.Single(t))
		s.deliverThrough(2500, ports, killLeader, killServers, killWorker, killSite, killLeader, killSite)
	})
	t.Run("on a cluster", func(t *testing.T) {
		t.Parallel()
		s, ports := twoCoordinators(t, rig.Cluster(t))
		s.deliverThrough(250, ports, killRecordsNode, killLeader, killNode)
	})
	t.Run("embedded", func(t *testing.T) {
		t.Parallel()
		port := rig.Address(t)
		s := &site{t: t, Mesh: rig.Embedded(t, t.TempDir(), triggerMachines, "--lease", "2s", "--public", port, "--no-workers")}
		s.staff(brisk, 0).deliverThrough(250, []string{port}, killSite, killServers, killSite)
	})
}

func (s *site) deliverThrough(orders int, ports []string, faults ...fault) {
	t := s.t
	must(s.js.CreateStream(t.Context(), jetstream.StreamConfig{Name: "SHOP", Subjects: []string{"shop.*"}, Duplicates: time.Hour, Replicas: len(s.Servers)}))(t)
	all, early := deliveries(orders)
	const senders = 64
	web := &http.Client{Timeout: 10 * time.Second, Transport: &http.Transport{MaxIdleConnsPerHost: senders}}
	defer web.CloseIdleConnections()
	ctx, cancel := context.WithCancel(t.Context())
	var sending sync.WaitGroup
	defer sending.Wait()
	defer cancel()
	queue, acknowledged := make(chan delivery), new(atomic.Int64)
	for range senders {
		sending.Go(func() {
			for d := range queue {
				for ctx.Err() == nil && !s.try(ctx, d, web, pick(ports)) {
					_ = task.Pause(ctx) // the loop sees its end
				}
				acknowledged.Add(1)
			}
		})
	}
	// Each fault strikes in the middle of a part, and the next part waits for a leader, so that one has work to lose.
	parts := make(chan []delivery, len(faults))
	defer close(parts)
	sending.Go(func() {
		defer close(queue)
		for part := range parts {
			for _, d := range part {
				queue <- d
			}
		}
	})
	began, sent := time.Now(), 0
	for i, f := range faults {
		part := all[sent : len(all)*(i+1)/len(faults)]
		parts <- part
		rig.Await(t, "half of a part to be acknowledged", func() bool { return int(acknowledged.Load()) >= sent+len(part)/2 })
		f.strike(s)()
		sent += len(part)
		rig.Await(t, "a part to be acknowledged", func() bool { return int(acknowledged.Load()) == sent })
		s.open(1)
	}
	s.auditOrders(orders)
	t.Logf("%d messages, each sent twice and %d before their run, through %d faults in %s", len(all)/2, early, len(faults), time.Since(began).Round(time.Second))
}

func (s *site) auditOrders(orders int) {
	t, ctx := s.t, s.t.Context()
	count := func(machine string, status schemas.Status) (n int) {
		for c, err := range s.client.Census(ctx, client.Filter{Machine: machine, Status: status}) {
			check(t, err)
			n += c.Runs
		}
		return n
	}
	rig.Await(t, "every order to be packed", func() bool { return count("notice", schemas.StatusCompleted) >= orders })
	rig.Await(t, "all messages to be dealt with", func() bool {
		empty := func(name string) bool {
			stream, err := s.js.Stream(ctx, name)
			return err == nil && stream.CachedInfo().State.Msgs == 0
		}
		level := 0
		if shop, err := s.js.Stream(ctx, "SHOP"); err == nil {
			for consumer := range shop.ListConsumers(ctx).Info() {
				if consumer.NumPending == 0 && consumer.NumAckPending == 0 {
					level++
				}
			}
		}
		return level == 2 && empty(topology.TriggerStream(ns)) && empty(topology.EarlyStream(ns))
	})
	for refusal, err := range s.client.Refused(ctx) {
		t.Fatalf("%s is refused: %s (%v)", refusal.Body, refusal.Reason, err)
	}
	for _, machine := range []string{"order", "notice"} {
		runs := map[string]string{}
		for run, err := range s.client.List(ctx, client.Filter{Machine: machine}) {
			check(t, err)
			number := fmt.Sprint(run.Indexed["number"])
			if other := runs[number]; other != "" {
				t.Fatalf("order %s has the runs %s and %s", number, other, run.ID)
			}
			runs[number] = run.ID
		}
		if len(runs) != orders {
			t.Fatalf("%s has %d runs, want %d", machine, len(runs), orders)
		}
		for _, id := range runs {
			if machine != "order" {
				break
			}
			marks, _ := must(s.client.Show(ctx, id))(t).Context["marks"].([]any)
			if len(marks) != 3 || !slices.Contains(marks, "a") || !slices.Contains(marks, "b") || !slices.Contains(marks, "c") {
				t.Fatalf("run %s has the marks %v", id, marks)
			}
		}
	}
}
