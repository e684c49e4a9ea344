package coordinator_test

import (
	"crypto/rand"
	"encoding/hex"
	"strings"
	"testing"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/stagebell/stagebell/internal/codec"
	"github.com/stagebell/stagebell/internal/protocol"
	"github.com/stagebell/stagebell/internal/stored"
	"github.com/stagebell/stagebell/internal/topology"
	"github.com/stagebell/stagebell/schemas"
)

// reconfigure changes a stream as its operator might.
func (r *rig) reconfigure(name string, change func(*jetstream.StreamConfig)) {
	r.t.Helper()
	config := must(r.js.Stream(r.ctx, name))(r.t).CachedInfo().Config
	change(&config)
	must(r.js.UpdateStream(r.ctx, config))(r.t)
}

func TestAResultThatFindsNoRoomHoldsNothingUp(t *testing.T) {
	r := newRig(t)
	r.lead(pipeline)
	delegated := r.events(schemas.EventDelegate)
	r.start("line", "stuck")
	token := receive(r, delegated).Call
	r.reconfigure(topology.ValueStream(ns), func(c *jetstream.StreamConfig) { c.MaxBytes, c.Discard = 1<<10, jetstream.DiscardNew })
	noise := make([]byte, 400<<10)
	must(rand.Read(noise))(t)
	result := protocol.Write{Token: token, Holder: "h", Output: &schemas.Value{Inline: hex.EncodeToString(noise)}}
	for i := range 90 { // more than is admitted at once
		if reply := r.write("first", "stuck", result); !strings.Contains(reply.Reason, "full") {
			t.Fatalf("try %d got %+v", i, reply)
		}
	}
	r.start("line", "other")
	r.check(r.Cancel(r.ctx, "stuck"))
}

func TestAChildThatCanNeverStartFailsItsCall(t *testing.T) {
	r := newRig(t)
	r.lead(pipeline)
	r.start("line", "r")
	bucket := must(r.js.KeyValue(r.ctx, "stagebell_runs"))(t)
	var record stored.Record
	r.check(codec.Unpack(must(bucket.Get(r.ctx, "r"))(t).Value(), &record))
	record.Calls[0].Child = true // though no machine has its callee's name
	must(bucket.Put(r.ctx, "r", codec.Pack(&record)))(t)
	if run := must(r.Wait(r.ctx, "r"))(t); run.Error == nil || !strings.Contains(run.Error.Message, "no such machine") {
		t.Errorf("the run is %s", schemas.JSON(run))
	}
}

func TestAPurgeSaysThatTheInboxCannotBeTrimmed(t *testing.T) {
	r := newRig(t)
	r.lead(gate)
	inbox := must(r.js.StreamNameBySubject(r.ctx, ns.Start("gate")))(t)
	r.reconfigure(inbox, func(c *jetstream.StreamConfig) { c.DenyPurge = true })
	r.publish(ns.Input("gate", "r"), "x")
	r.check(r.Cancel(r.ctx, "r"))
	r.wantRefusal(r.Purge(r.ctx, "r"), "deny_purge")
}
