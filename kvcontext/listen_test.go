package kvcontext

import (
	"context"
	"strconv"
	"testing"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/stagebell/stagebell/internal/natstest"
	"github.com/stagebell/stagebell/internal/streams"
	"github.com/stagebell/stagebell/internal/topology"
	"github.com/stagebell/stagebell/subjects"
)

func TestALargeBucketRepublishesWhereAConsumerIsARisk(t *testing.T) {
	large := jetstream.StreamState{NumSubjects: 10 * largeBucket}
	for _, c := range []struct {
		replicas, maxConsumers int
		want                   bool
	}{{1, -1, false}, {3, -1, true}, {1, 2, true}} {
		s := &stream{site: new(site)}
		s.account.Limits.MaxConsumers = c.maxConsumers
		if got := s.shouldRepublish(&jetstream.StreamInfo{Config: jetstream.StreamConfig{Replicas: c.replicas}, State: large}); got != c.want {
			t.Errorf("with %d replicas and max_consumers %d, it is %v", c.replicas, c.maxConsumers, got)
		}
	}
}

func TestABucketRepublishesOnlyWhileItIsSmall(t *testing.T) {
	const ns = subjects.Default
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	check := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	nc := natstest.Connect(t, natstest.Server(t).ClientURL())
	all, err := Open(ctx, nc, ns, Options{})
	check(err)
	bucket := all.Runs.(*stream)
	check(bucket.Ensure(ctx))
	updates, err := nc.SubscribeSync("$JS.EVENT.ADVISORY.STREAM.UPDATED." + topology.RunStream(ns))
	check(err)

	var last uint64
	add := func(keys int) {
		writes := make([]streams.Write, keys)
		for i := range writes {
			last++
			writes[i] = streams.Write{Subject: topology.Record(ns, "r"+strconv.FormatUint(last, 10)), Data: []byte("record")}
		}
		for _, ack := range bucket.Append(ctx, writes) {
			check(ack.Err)
		}
	}
	type listener = func(context.Context, <-chan time.Time) *streams.Message
	listen := func(leads bool) listener {
		next, stop, err := bucket.Listen(leads)
		check(err)
		t.Cleanup(stop)
		return next
	}
	expect := func(republishes bool, listeners ...listener) {
		t.Helper()
		_, err := updates.NextMsgWithContext(ctx)
		check(err)
		info, err := bucket.info(ctx)
		check(err)
		if got := info.Config.RePublish != nil; got != republishes {
			t.Fatalf("with %d keys, republishing is %v", info.State.NumSubjects, got)
		}
		add(1)
		for _, next := range listeners {
			m := next(ctx, nil)
			for m != nil && m.Seq < last {
				m = next(ctx, nil)
			}
			if want := topology.Record(ns, "r"+strconv.FormatUint(last, 10)); m == nil || m.Subject != want || len(m.Data) != 0 {
				t.Fatalf("a listener was told %+v, not of %s", m, want)
			}
		}
	}

	for last < largeBucket {
		add(streams.MaxWrites)
	}
	standby, leader := listen(false), listen(true)
	expect(false, leader, standby)
	check(bucket.Purge(ctx, "", last-largeBucket/2+10))
	expect(true, leader, standby)
}
