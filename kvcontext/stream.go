package kvcontext

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"math"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/stagebell/stagebell/internal/codec"
	"github.com/stagebell/stagebell/internal/streams"
	"github.com/stagebell/stagebell/schemas"
)

// stream is a [Stream] on a server.
type stream struct {
	*site
	config jetstream.StreamConfig
	weight int64
	// optional is set for one of the streams that only triggers need.
	optional bool
	// urgent has reads repeated while they wait, since the leader's lease depends on them.
	urgent bool
	// unscaled is set until the stream has been given the number of replicas that was asked for.
	unscaled atomic.Bool
	// maxBatch, if not 0, is the most writes that the server is thought to take in a batch.
	maxBatch atomic.Int32
	costs    costs
	// wary is set from a batch that had no answer, until single writes succeed. They are told why they fail.
	wary atomic.Bool
	// states are shared since every look for a run that is not there needs some, and the server is slow to give them.
	states shared[*jetstream.StreamInfo]
	// updating is held from [Disk.Updating] until the server has answered.
	updating sync.Mutex

	mu    sync.Mutex
	spare []*ackInbox
}

// info comes from the stream's leader. A replica that knows of no leader answers too, as one does that was cut off a
// moment ago, and tells of the stream as it was then.
func (s *stream) info(ctx context.Context) (*jetstream.StreamInfo, error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	info, err := repeat(ctx, func(ctx context.Context) (*jetstream.StreamInfo, error) {
		found, err := s.js.Stream(ctx, s.config.Name)
		if err != nil {
			return nil, err
		}
		if replica := found.CachedInfo().Cluster; replica != nil && replica.RaftGroup != "" && replica.LeaderSince == nil {
			<-ctx.Done() // as if it had said nothing
			return nil, ctx.Err()
		}
		return found.CachedInfo(), nil
	})
	return info, s.explain(err)
}

// sharedInfo must not be changed.
func (s *stream) sharedInfo(ctx context.Context) (*jetstream.StreamInfo, error) {
	return s.states.get(ctx, func() (*jetstream.StreamInfo, error) { return s.info(context.WithoutCancel(ctx)) })
}

func (s *stream) State(ctx context.Context) (streams.State, error) {
	info, err := s.sharedInfo(ctx)
	if err != nil {
		return streams.State{}, err
	}
	state := &info.State
	return streams.State{
		Created: schemas.TimeOf(info.Created), Now: schemas.TimeOf(info.TimeStamp), First: state.FirstSeq, Last: state.LastSeq,
		FirstTime: schemas.TimeOf(state.FirstTime), Messages: state.Msgs, Subjects: state.NumSubjects, Bytes: state.Bytes,
		Limit: max(info.Config.MaxBytes, 0), Consumers: state.Consumers, Replicas: info.Config.Replicas,
	}, nil
}

func (s *stream) Get(ctx context.Context, q streams.Query) (streams.Message, error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	if q.Fixed && q.LastFor == "" {
		if m, sure := s.getDirectly(ctx, q); sure {
			return m, nil
		}
	} else if q.Fixed {
		msg, err := s.nc.RequestWithContext(ctx, s.api+"DIRECT.GET."+s.config.Name+"."+q.LastFor, nil)
		if err == nil && len(msg.Data) > 0 {
			return streams.Message{Subject: q.LastFor, Data: msg.Data, Seq: sequenceOf(msg)}, nil
		}
	}
	if s.urgent {
		return repeat(ctx, func(ctx context.Context) (streams.Message, error) { return s.get(ctx, q) })
	}
	return s.get(ctx, q)
}

func (s *stream) get(ctx context.Context, q streams.Query) (streams.Message, error) {
	if s.narrow && !s.urgent { // whose messages are small
		if m, sure := s.getDirectly(ctx, q); sure {
			return m, nil
		}
	}
	return s.getFromLeader(ctx, q)
}

// encodedBytes is the size of the leader's reply with the largest message. A leaf node drops a link that
// brings more than its max_payload.
const encodedBytes = 3 << 19

// getDirectly reads a message as it is, from any replica. One that is behind can only lack the newest.
func (s *stream) getDirectly(ctx context.Context, q streams.Query) (_ streams.Message, sure bool) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout/2) // across the link, a stream that is gone is silent
	defer cancel()
	msg, err := s.nc.RequestWithContext(ctx, s.api+"DIRECT.GET."+s.config.Name, []byte(schemas.JSON(requestOf(q))))
	if err != nil || sequenceOf(msg) == 0 {
		return streams.Message{}, false
	}
	m := directMessage(msg)
	if q.LastFor == "" {
		return m, true
	}
	newer, err := s.getFromLeader(ctx, streams.Query{Seq: m.Seq + 1, NextFor: q.LastFor})
	return m, err == nil && newer.Seq == 0
}

func requestOf(q streams.Query) any {
	request := struct {
		Seq       uint64     `json:"seq,omitempty"`
		LastFor   string     `json:"last_by_subj,omitempty"`
		NextFor   string     `json:"next_by_subj,omitempty"`
		StartTime *time.Time `json:"start_time,omitempty"`
	}{Seq: q.Seq, LastFor: q.LastFor, NextFor: q.NextFor}
	if q.Since != 0 {
		request.StartTime = new(q.Since.Std())
	}
	return request
}

func (s *stream) getFromLeader(ctx context.Context, q streams.Query) (streams.Message, error) {
	var reply struct {
		Message struct {
			Subject    string
			Seq        uint64
			Hdrs, Data []byte
			Time       time.Time
		}
	}
	err := s.request(ctx, "STREAM.MSG.GET", requestOf(q), &reply)
	if hasCode(err, jetstream.JSErrCodeMessageNotFound) {
		return streams.Message{}, nil
	} else if err != nil {
		return streams.Message{}, err
	}
	found := &reply.Message
	m := streams.Message{Subject: found.Subject, Data: found.Data, Seq: found.Seq, Time: schemas.TimeOf(found.Time)}
	if len(found.Hdrs) > 0 {
		m.Header, _ = nats.DecodeHeadersMsg(found.Hdrs) // what another program has garbled is no header
	}
	return m, nil
}

// request calls JetStream's API about this stream.
func (s *stream) request(ctx context.Context, call string, request, reply any) error {
	msg, err := s.nc.RequestWithContext(ctx, s.api+call+"."+s.config.Name, []byte(schemas.JSON(request)))
	if err != nil {
		return s.explain(err)
	}
	// The server writes the error, if there is one, before all else but the type.
	var failure struct{ Error *jetstream.APIError }
	if bytes.Contains(msg.Data[:min(len(msg.Data), 128)], []byte(`"error":`)) && json.Unmarshal(msg.Data, &failure) == nil && failure.Error != nil {
		return s.explain(failure.Error)
	}
	return codec.DecodeReply(msg.Data, reply)
}

// Page has a channel of its own size: a synchronous subscription would allocate half a megabyte.
func (s *stream) Page(ctx context.Context, subject string, from uint64) (page []streams.Message, err error) {
	const most = 500
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	replies := make(chan *nats.Msg, most+1)
	sub, err := s.nc.ChanSubscribe(s.nc.NewInbox(), replies)
	if err == nil {
		defer sub.Unsubscribe() //nolint:errcheck // it fails only once the connection has closed
		request := fmt.Appendf(nil, `{"seq":%d,"next_by_subj":%s,"batch":%d,"max_bytes":%d}`, max(from, 1), schemas.JSON(subject), most, streams.MaxWriteBytes)
		err = s.nc.PublishRequest(s.api+"DIRECT.GET."+s.config.Name, sub.Subject, request)
	}
	for err == nil {
		select {
		case msg := <-replies:
			switch status := msg.Header.Get("Status"); {
			case sequenceOf(msg) != 0:
				page = append(page, directMessage(msg))
			case status == "204", status == "404": // the batch's end, and no message
				return page, nil
			case status == "503":
				err = nats.ErrNoResponders
			default:
				err = fmt.Errorf("the server has refused a read: %s %s", status, msg.Header.Get("Description"))
			}
		case <-ctx.Done():
			err = ctx.Err()
		}
	}
	return page, s.explain(err)
}

func directMessage(msg *nats.Msg) streams.Message {
	stored, _ := time.Parse(time.RFC3339Nano, lastHeader(msg, jetstream.TimeStampHeaer))
	return streams.Message{Subject: lastHeader(msg, jetstream.SubjectHeader), Header: msg.Header, Data: msg.Data, Seq: sequenceOf(msg), Time: schemas.TimeOf(stored)}
}

func (s *stream) Purge(ctx context.Context, filter string, through uint64) error {
	request := jetstream.StreamPurgeRequest{Subject: filter}
	if through != 0 {
		request.Sequence = through + 1
	}
	return s.remove(ctx, 0, cmp.Or(through, math.MaxUint64), "STREAM.PURGE", request)
}

func (s *stream) Delete(ctx context.Context, seq uint64) error {
	request := struct {
		Seq     uint64 `json:"seq"`
		NoErase bool   `json:"no_erase"`
	}{seq, true}
	err := s.remove(ctx, seq, seq, "STREAM.MSG.DELETE", request)
	if err != nil { // the server has several words for a message that is not there
		if m, errGet := s.Get(ctx, streams.Query{Seq: seq}); errGet == nil && m.Seq == 0 {
			return nil
		}
	}
	return err
}

// lastHeader returns a header that the server has added, which comes after any that the writer set.
func lastHeader(msg *nats.Msg, name string) string {
	if values := msg.Header[name]; len(values) > 0 {
		return values[len(values)-1]
	}
	return ""
}

func sequenceOf(msg *nats.Msg) uint64 {
	seq, _ := strconv.ParseUint(lastHeader(msg, jetstream.SequenceHeader), 10, 64)
	return seq
}
