package coordinator_test

import (
	"context"
	"crypto/rand"
	"encoding/hex"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stagebell/stagebell/client"
	"github.com/stagebell/stagebell/internal/topology"
)

func TestABucketThatFillsIsTrimmedPastItsLiveRuns(t *testing.T) {
	r := newRig(t)
	r.maxBytes = 11 << 20
	r.lead(gate + broom)
	for i := range 50 {
		r.start("gate", fmt.Sprint("parked", i))
	}
	for range 150 { // about twice its share
		must(r.Start(r.ctx, client.Start{Machine: "broom", Input: strings.Repeat("x", 1500)}))(t)
		must(r.Start(r.ctx, client.Start{Machine: "broom", Input: strings.Repeat("y", 12_000)}))(t)
	}
	r.publish(ns.Answer("parked7", "verdict"), "go")
	r.wantOutput("parked7", "1 ")
}

func TestPurgingFreesAnArchiveThatIsFull(t *testing.T) {
	r := newRig(t)
	r.maxBytes = 11 << 20
	r.lead(gate + broom)
	hasty := must(client.New(r.nc, client.Config{Patience: 6 * time.Second}))(t)
	start := func(c *client.Client, id string) error {
		noise := make([]byte, 7000)
		_, _ = rand.Read(noise)
		_, err := c.Start(r.ctx, client.Start{Machine: "gate", ID: id, Input: hex.EncodeToString(noise)})
		if err == nil {
			err = c.Cancel(r.ctx, id)
		}
		return err
	}
	kept := 0
	err := start(hasty, "r0")
	for ; err == nil; err = start(hasty, fmt.Sprint("r", kept)) {
		kept++
	}
	if archive := must(r.js.Stream(r.ctx, topology.ArchiveStream(ns)))(t).CachedInfo(); !strings.Contains(err.Error(), "--max-bytes") ||
		int64(archive.State.Bytes) < archive.Config.MaxBytes*3/4 || r.count() < kept {
		t.Fatalf("with %d of %d runs listed, in %d bytes of %d: %v", r.count(), kept, archive.State.Bytes, archive.Config.MaxBytes, err)
	}
	for i := 0; i < kept; i += 2 { // so that every segment must be written again
		r.check(r.Purge(r.ctx, fmt.Sprint("r", i)))
	}
	r.check(r.AwaitErased(r.ctx))
	r.check(start(r.Client, "more"))
}

func TestPurgingFreesAnOutboxThatIsFull(t *testing.T) {
	r := newRig(t)
	r.maxBytes = 11 << 20
	r.lead("fsm: { name: echo, initialState: done, states: { done: { terminal: true, output: '{{ input }}' } } }")
	hasty := must(client.New(r.nc, client.Config{Patience: 6 * time.Second}))(t)
	var kept []string
	err := client.Bulk(r.ctx, func(yield func(string, error) bool) {
		for yield(client.NewID(), nil) {
		}
	}, func(ctx context.Context, id string) error {
		_, err := hasty.Start(ctx, client.Start{Machine: "echo", ID: id, Input: strings.Repeat("x", 1900)})
		return err
	}, func(id string, err error) {
		if err == nil {
			kept = append(kept, id)
		}
	})
	if outbox := must(r.js.Stream(r.ctx, topology.OutboxStream(ns)))(t).CachedInfo(); !strings.Contains(err.Error(), "--max-bytes") ||
		int64(outbox.State.Bytes) < outbox.Config.MaxBytes*3/4 {
		t.Fatalf("with %d bytes of %d: %v", outbox.State.Bytes, outbox.Config.MaxBytes, err)
	}
	for _, id := range kept {
		r.check(r.Purge(r.ctx, id))
	}
	r.start("echo", "more")
}

func TestASmallBucketIsTrimmedPastARevisionThatCarriesValues(t *testing.T) {
	r := newRig(t)
	r.maxBytes = 11 << 20 // with which the trimming makes one copy at a time
	r.lead(gate + broom)
	must(r.Start(r.ctx, client.Start{Machine: "gate", ID: "parked", Input: strings.Repeat("x", 3000)}))(t)
	r.trim()
	if !r.inBucket("parked") || !r.inBucket("parked.>") {
		t.Error("the bucket must have the live run and its value")
	}
}

func TestABucketThatAFewLargeRunsHaveFilledIsTrimmedPastManySmallOnes(t *testing.T) {
	r := newRig(t)
	r.maxBytes = 11 << 20
	r.lead(gate + broom)
	for i := range 200 {
		r.start("gate", fmt.Sprint("parked", i))
	}
	for range 22 { // a little more than its share
		must(r.Start(r.ctx, client.Start{Machine: "broom", Input: strings.Repeat("y", 60_000)}))(t)
	}
}
