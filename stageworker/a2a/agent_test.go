package a2a_test

import (
	"context"
	"iter"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"

	protocol "github.com/a2aproject/a2a-go/v2/a2a"
	"github.com/a2aproject/a2a-go/v2/a2asrv"
)

// agent is a server of the SDK's whose tasks work until the test gives them an ending.
type agent struct {
	*httptest.Server
	tasks     a2asrv.RequestHandler
	begun     chan protocol.TaskID
	messages  chan *protocol.Message
	endings   chan ending
	cancelled chan protocol.TaskID
	polled    chan struct{} // holds a signal after each reading of a task
	outage    atomic.Int64  // how many more requests are to fail
	unheard   atomic.Int64  // how many more messages are to be taken, and yet fail
}

type ending struct {
	state    protocol.TaskState
	said     string
	artifact *protocol.Part
}

func completed(text string) ending {
	return ending{state: protocol.TaskStateCompleted, artifact: protocol.NewTextPart(text)}
}

func newAgent(t *testing.T, binding protocol.TransportProtocol) *agent {
	a := &agent{
		messages: make(chan *protocol.Message, 8), endings: make(chan ending, 8),
		cancelled: make(chan protocol.TaskID, 8), polled: make(chan struct{}, 1), begun: make(chan protocol.TaskID, 8),
	}
	a.tasks = a2asrv.NewHandler(a)
	tasks := watched{a.tasks, a}
	api := a2asrv.NewJSONRPCHandler(tasks)
	if binding == protocol.TransportProtocolHTTPJSON {
		api = a2asrv.NewRESTHandler(tasks)
	}
	mux := http.NewServeMux()
	a.Server = httptest.NewServer(mux)
	t.Cleanup(a.Close)
	card := a2asrv.NewStaticAgentCardHandler(&protocol.AgentCard{
		Name: "far", SupportedInterfaces: []*protocol.AgentInterface{protocol.NewAgentInterface(a.URL, binding)},
	})
	mux.Handle(a2asrv.WellKnownAgentCardPath, card)
	mux.Handle("/card", card)
	mux.Handle("/card/", http.NotFoundHandler())
	mux.HandleFunc("/", func(w http.ResponseWriter, r *http.Request) {
		if a.outage.Add(-1) >= 0 {
			w.WriteHeader(http.StatusServiceUnavailable)
			return
		}
		api.ServeHTTP(w, r)
	})
	return a
}

type watched struct {
	a2asrv.RequestHandler
	agent *agent
}

func (w watched) GetTask(ctx context.Context, request *protocol.GetTaskRequest) (*protocol.Task, error) {
	select {
	case w.agent.polled <- struct{}{}:
	default:
	}
	return w.RequestHandler.GetTask(ctx, request)
}

func (w watched) SendMessage(ctx context.Context, request *protocol.SendMessageRequest) (protocol.SendMessageResult, error) {
	reply, err := w.RequestHandler.SendMessage(ctx, request)
	if w.agent.unheard.Add(-1) >= 0 {
		return nil, protocol.ErrInternalError
	}
	return reply, err
}

func (a *agent) Execute(ctx context.Context, x *a2asrv.ExecutorContext) iter.Seq2[protocol.Event, error] {
	return func(yield func(protocol.Event, error) bool) {
		a.messages <- x.Message
		a.begun <- x.TaskID
		var begun protocol.Event = protocol.NewSubmittedTask(x, x.Message)
		if x.StoredTask != nil {
			begun = protocol.NewStatusUpdateEvent(x, protocol.TaskStateWorking, nil)
		}
		if !yield(begun, nil) {
			return
		}
		select {
		case <-ctx.Done():
		case end := <-a.endings:
			if end.artifact == nil || yield(protocol.NewArtifactEvent(x, end.artifact), nil) {
				yield(protocol.NewStatusUpdateEvent(x, end.state, protocol.NewMessage(protocol.MessageRoleAgent, protocol.NewTextPart(end.said))), nil)
			}
		}
	}
}

func (a *agent) Cancel(_ context.Context, x *a2asrv.ExecutorContext) iter.Seq2[protocol.Event, error] {
	return func(yield func(protocol.Event, error) bool) {
		a.cancelled <- x.TaskID
		yield(protocol.NewStatusUpdateEvent(x, protocol.TaskStateCanceled, nil), nil)
	}
}
