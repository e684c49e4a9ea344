package bus

import (
	"sync"

	"github.com/nats-io/nats.go"

	"github.com/stagebell/stagebell/internal/task"
)

// unglanced is how many messages may wait for the goroutine that all glances share. More are dropped.
const unglanced = 16 << 10

// glances has a goroutine for as long as it has handlers.
type glances struct {
	mu       sync.Mutex
	handlers map[*nats.Subscription]func(*nats.Msg)
	messages chan *nats.Msg
	emptied  chan struct{}
	serving  bool
}

func (c conn) Glance(subject string, handle func(*nats.Msg)) (func(), error) {
	g := c.glances
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.handlers == nil {
		g.handlers, g.messages, g.emptied = map[*nats.Subscription]func(*nats.Msg){}, make(chan *nats.Msg, unglanced), make(chan struct{}, 1)
	}
	sub, err := c.ChanSubscribe(subject, g.messages)
	if err != nil {
		return nil, err
	}
	g.handlers[sub] = handle
	if !g.serving {
		g.serving = true
		go g.serve()
	}
	return func() {
		_ = sub.Unsubscribe() // it fails only if the connection is closed
		g.mu.Lock()
		defer g.mu.Unlock()
		delete(g.handlers, sub)
		if len(g.handlers) == 0 {
			task.Signal(g.emptied)
		}
	}, nil
}

func (g *glances) serve() {
	for serving := true; serving; {
		select {
		case msg := <-g.messages:
			g.mu.Lock()
			if handle := g.handlers[msg.Sub]; handle != nil {
				handle(msg)
			}
		case <-g.emptied:
			g.mu.Lock()
			serving = len(g.handlers) > 0
			g.serving = serving
		}
		g.mu.Unlock()
	}
}
