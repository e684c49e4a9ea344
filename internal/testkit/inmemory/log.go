package inmemory

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/stagebell/stagebell/internal/streams"
	"github.com/stagebell/stagebell/schemas"
)

// repeatWindow is how long a write's id is remembered.
const repeatWindow = 2 * time.Minute

// log is a stream at the server.
type log struct {
	net      *Network
	config   StreamConfig
	created  schemas.Time
	messages []streams.Message
	last     uint64
	ids      map[string]streams.Message // without data

	// While sync is under way, the last unsynced messages are not on disk, and every request but a reader's waits.
	sync      *happening
	unsynced  int
	fullUntil time.Duration
	inFlight  map[string]time.Duration // until when a write to a subject is being replicated
	consumers map[string]*consumer     // by name
}

func (n *Network) create(config StreamConfig) {
	l := &log{
		net: n, config: config, created: n.stamp(),
		ids: map[string]streams.Message{}, inFlight: map[string]time.Duration{}, consumers: map[string]*consumer{},
	}
	if config.WorkQueue {
		l.last = uint64(schemas.TimeOf(time.Now())) - 1
	}
	n.logs[config.Name] = l
	n.routes.each(config.Subjects, func(r *route) { r.stream = l })
}

// from returns the messages from a sequence on.
func (l *log) from(seq uint64) []streams.Message {
	i, _ := slices.BinarySearchFunc(l.messages, seq, func(m streams.Message, seq uint64) int { return cmp.Compare(m.Seq, seq) })
	return l.messages[i:]
}

func (l *log) get(q streams.Query) streams.Message {
	if q.LastFor != "" {
		for i := len(l.messages) - 1; i >= 0; i-- {
			if matches(q.LastFor, l.messages[i].Subject) {
				return l.messages[i]
			}
		}
		return streams.Message{}
	}
	for _, m := range l.from(q.Seq) {
		if q.NextFor == "" && q.Since == 0 && m.Seq != q.Seq {
			break
		}
		if m.Time >= q.Since && matches(cmp.Or(q.NextFor, ">"), m.Subject) {
			return m
		}
	}
	return streams.Message{}
}

func (l *log) state() streams.State {
	state := streams.State{
		Created: l.created, Now: l.net.stamp(), Last: l.last, Messages: uint64(len(l.messages)), Bytes: l.bytes(),
		Consumers: len(l.consumers), Replicas: 1,
	}
	subjects := make(map[string]struct{})
	for i := range l.messages {
		subjects[l.messages[i].Subject] = struct{}{}
	}
	state.Subjects = uint64(len(subjects))
	if len(l.messages) > 0 {
		state.First, state.FirstTime = l.messages[0].Seq, l.messages[0].Time
	} else if l.last > 0 {
		state.First = l.last + 1
	}
	return state
}

func (l *log) bytes() (bytes uint64) {
	for i := range l.messages {
		bytes += uint64(len(l.messages[i].Subject) + len(l.messages[i].Data))
	}
	return bytes
}

// refusal says why a write may not be stored.
func (l *log) refusal(by *Conn, w *streams.Write) error {
	n := l.net
	switch {
	case !matchesAny(l.config.Subjects, w.Subject):
		return streams.ErrNoStream
	case w.Fenced && l.last != w.After, w.Compare && l.get(streams.Query{LastFor: w.Subject}).Seq != w.Last:
		return streams.ErrConflict
	case w.Compare && n.now() < l.inFlight[w.Subject]:
		n.struck(by, WriteInFlight, w.Subject)
		return streams.ErrConflict
	case n.now() < l.fullUntil:
		n.struck(by, StoreFull, w.Subject)
		return streams.ErrFull
	case l.config.MaxBytes > 0 && l.bytes()+uint64(len(w.Subject)+len(w.Data)) > l.config.MaxBytes:
		return streams.ErrFull
	}
	return nil
}

// add puts a write at the end, where readers find it.
func (l *log) add(by *Conn, w *streams.Write) streams.Ack {
	now := l.net.stamp()
	if first, repeated := l.ids[w.ID]; repeated && now.Sub(first.Time) < repeatWindow {
		return streams.Ack{Seq: first.Seq}
	}
	if err := l.refusal(by, w); err != nil {
		return streams.Ack{Err: err}
	}
	l.last++
	m := streams.Message{Subject: w.Subject, Header: w.Header, Data: w.Data, Seq: l.last, Time: now}
	l.messages = append(l.messages, m)
	l.unsynced++
	if w.ID != "" {
		l.ids[w.ID] = streams.Message{Seq: m.Seq, Time: m.Time}
	}
	for _, r := range l.net.readers[l.config.Name] {
		r.tell(m)
	}
	return streams.Ack{Seq: m.Seq}
}

// commit syncs what has been added, and then calls done.
func (l *log) commit(by *Conn, done func()) {
	n := l.net
	finish := func() {
		fresh := slices.Clone(l.messages[len(l.messages)-l.unsynced:])
		l.sync, l.unsynced = nil, 0
		for _, m := range fresh {
			n.note(Note{Kind: Stored, Conn: by, Stream: l.config.Name, Message: m})
			l.limit(m.Subject)
		}
		done()
		l.serveConsumers()
	}
	if !l.config.Batched || l.unsynced == 0 {
		finish()
		return
	}
	d := by.roll(3)
	l.sync = n.after(d.within(2*n.config.Latency), finish)
}

func (l *log) dropUnsynced() {
	if l.sync == nil {
		return
	}
	l.net.cancel(l.sync)
	synced := len(l.messages) - l.unsynced
	l.net.struck(nil, WriteUnsynced, l.messages[synced].Subject)
	l.messages, l.last = l.messages[:synced], l.last-uint64(l.unsynced)
	l.sync, l.unsynced = nil, 0
}

// limit removes the oldest messages, after one has been stored on a subject.
func (l *log) limit(subject string) {
	if most := l.config.PerSubject; most > 0 {
		count := 0
		for i := range l.messages {
			if l.messages[i].Subject == subject {
				count++
			}
		}
		l.removeFirst(count-most, subject)
	}
	if most := l.config.MaxMessages; most > 0 {
		l.removeFirst(len(l.messages)-most, ">")
	}
}

func (l *log) removeFirst(count int, filter string) {
	if count <= 0 {
		return
	}
	l.removeIf(func(m *streams.Message) bool {
		if count == 0 || !matches(filter, m.Subject) {
			return false
		}
		count--
		return true
	})
}

func (l *log) expire() {
	if l.config.MaxAge == 0 || len(l.messages) == 0 {
		return
	}
	if oldest := l.net.stamp().Add(-l.config.MaxAge); l.messages[0].Time < oldest {
		l.removeIf(func(m *streams.Message) bool { return m.Time < oldest })
	}
}

// purge wakes no pull that waits for room, and neither does a real server.
func (l *log) purge(filter string, through uint64) {
	l.removeIf(func(m *streams.Message) bool {
		return (through == 0 || m.Seq <= through) && matches(cmp.Or(filter, ">"), m.Subject)
	})
}

func (l *log) removeIf(goes func(*streams.Message) bool) {
	kept := l.messages[:0]
	for i := range l.messages {
		m := &l.messages[i]
		if !goes(m) {
			kept = append(kept, *m)
			continue
		}
		for _, c := range l.consumers {
			c.forget(m.Seq)
		}
		l.net.note(Note{Kind: Removed, Stream: l.config.Name, Message: *m})
	}
	l.messages = kept
}

// capture stores a message that was published on one of the stream's subjects, and acknowledges it.
func (l *log) capture(from *Conn, m *nats.Msg) {
	l.net.whenSynced(l.config.Name, func(l *log) {
		if l == nil {
			return
		}
		ack := l.add(from, &streams.Write{Subject: m.Subject, Header: m.Header, Data: m.Data, ID: m.Header.Get(nats.MsgIdHdr)})
		l.commit(from, func() {
			switch {
			case m.Reply == "":
			case ack.Err != nil:
				l.net.answer(m.Reply, nil, fmt.Appendf(nil, `{"error":{"code":503,"err_code":10077,"description":%q},"stream":%q,"seq":0}`, ack.Err, l.config.Name))
			default:
				l.net.answer(m.Reply, nil, fmt.Appendf(nil, `{"stream":%q,"seq":%d}`, l.config.Name, ack.Seq))
			}
		})
	})
}

// whenSynced calls serve with a stream, or nil if there is none, once all in it is on disk.
func (n *Network) whenSynced(name string, serve func(*log)) {
	l := n.logs[name]
	switch {
	case n.now() < n.downUntil:
	case l == nil:
		serve(nil)
	case l.sync != nil:
		n.at(l.sync.at, func() { n.whenSynced(name, serve) })
	default:
		l.expire()
		serve(l)
	}
}
