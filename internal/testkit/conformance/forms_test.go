package conformance

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"testing"
	"testing/synctest"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/stagebell/stagebell/internal/bus"
	"github.com/stagebell/stagebell/internal/natstest"
	"github.com/stagebell/stagebell/internal/streams"
	"github.com/stagebell/stagebell/internal/testkit/inmemory"
	"github.com/stagebell/stagebell/internal/topology"
	"github.com/stagebell/stagebell/kvcontext"
	"github.com/stagebell/stagebell/subjects"
)

const (
	ns = subjects.Default
	// patience only bounds a failing test.
	patience = 20 * time.Second
)

// form is a server, with one client whose streams exist.
type form struct {
	*testing.T
	ctx context.Context
	client
	server
}

type client struct {
	conn bus.Conn
	*streams.Streams
	reconnect, close func()
}

type server struct {
	connect func() client
	// remove deletes a stream, and fill leaves it no room.
	remove, fill func(stream string)
}

func onBoth(t *testing.T, test func(f *form)) {
	t.Parallel()
	run := func(t *testing.T, s server) {
		ctx, cancel := context.WithTimeout(t.Context(), patience)
		defer cancel()
		f := &form{T: t, ctx: ctx, client: s.connect(), server: s}
		for _, stream := range f.all() {
			f.check(stream.Ensure(ctx))
		}
		test(f)
	}
	t.Run("jetstream", func(t *testing.T) { run(t, realServer(t)) })
	t.Run("memory", func(t *testing.T) {
		synctest.Test(t, func(t *testing.T) { run(t, memoryServer(t)) })
	})
}

func realServer(t *testing.T) server {
	url := natstest.Server(t).ClientURL()
	js := must(jetstream.New(natstest.Connect(t, url)))
	return server{
		connect: func() client {
			nc := natstest.Connect(t, url)
			streams := must(kvcontext.Open(t.Context(), nc, ns, kvcontext.Options{}))
			return client{bus.NATS(nc), streams, func() { must(0, nc.ForceReconnect()) }, nc.Close}
		},
		remove: func(stream string) { must(0, js.DeleteStream(t.Context(), stream)) },
		fill: func(stream string) {
			config := must(js.Stream(t.Context(), stream)).CachedInfo().Config
			config.MaxBytes, config.Discard = 1, jetstream.DiscardNew
			must(js.UpdateStream(t.Context(), config))
		},
	}
}

func memoryServer(t *testing.T) server {
	network, clients := inmemory.New(inmemory.Config{}), 0
	t.Cleanup(network.Close)
	return server{
		connect: func() client {
			clients++
			conn := network.Connect(fmt.Sprint("client", clients))
			return client{conn, conn.Streams(ns), func() { conn.Disconnect(time.Millisecond) }, conn.Crash}
		},
		remove: network.Delete,
		fill:   func(stream string) { network.Fill(time.Hour, stream) },
	}
}

// all returns every stream by its field's name, so that a form which lacks a new one fails.
func (f *form) all() map[string]streams.Inbox {
	all := map[string]streams.Inbox{}
	for field, value := range reflect.ValueOf(*f.Streams).Fields() {
		if field.Type.Implements(reflect.TypeFor[streams.Inbox]()) {
			f.equal(field.Name+" is missing", value.IsNil(), false)
			all[field.Name] = value.Interface().(streams.Inbox)
		}
	}
	return all
}

// put stores each text as a revision of the run that its first letter names.
func (f *form) put(texts ...string) {
	f.Helper()
	var writes []streams.Write
	for _, text := range texts {
		writes = append(writes, streams.Write{Subject: topology.Record(ns, text[:1]), Header: nats.Header{"Text": {text}}, Data: []byte(text)})
	}
	for _, ack := range f.Runs.Append(f.ctx, writes) {
		f.check(ack.Err)
	}
}

func (f *form) write(stream streams.Stream, w streams.Write) streams.Ack {
	return stream.Append(f.ctx, []streams.Write{w})[0]
}

// texts returns all that a stream holds.
func (f *form) texts(stream streams.Inbox) (texts []string) {
	for m := (streams.Message{}); ; texts = append(texts, string(m.Data)) {
		m = must(stream.Get(f.ctx, streams.Query{Seq: m.Seq + 1, NextFor: ">"}))
		if m.Seq == 0 {
			return texts
		}
	}
}

// listen returns a subject's messages, once the server knows of the subscription.
func (f *form) listen(conn bus.Conn, subject string) (<-chan *nats.Msg, func()) {
	messages := make(chan *nats.Msg, 100)
	stop := must(conn.Listen(subject, func(m *nats.Msg) { messages <- m }))
	f.check(conn.FlushTimeout(patience))
	return messages, stop
}

func next[T any](f *form, from <-chan T) T {
	f.Helper()
	select {
	case v := <-from:
		return v
	case <-f.ctx.Done():
		f.Fatal("nothing came")
		panic("unreachable")
	}
}

func (f *form) eventually(what string, holds func() bool) {
	f.Helper()
	for !holds() {
		if f.ctx.Err() != nil {
			f.Fatalf("it never came about that %s", what)
		}
		time.Sleep(5 * time.Millisecond)
	}
}

func (f *form) check(err error) {
	f.Helper()
	if err != nil {
		f.Fatal(err)
	}
}

func (f *form) is(what string, err, want error) {
	f.Helper()
	if !errors.Is(err, want) {
		f.Fatalf("%s: got the error %v, want %v", what, err, want)
	}
}

// equal compares values as they print, so that numbers need no type.
func (f *form) equal(what string, got, want any) {
	f.Helper()
	if fmt.Sprint(got) != fmt.Sprint(want) {
		f.Fatalf("%s: got %v, want %v", what, got, want)
	}
}

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}
