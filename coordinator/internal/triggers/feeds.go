package triggers

import (
	"context"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/stagebell/stagebell/coordinator/internal/catalog"
	"github.com/stagebell/stagebell/internal/stored"
	"github.com/stagebell/stagebell/internal/streams"
	"github.com/stagebell/stagebell/internal/task"
	"github.com/stagebell/stagebell/schemas"
)

// feeds copies the messages of applications' streams to the tray. Only one goroutine uses it.
type feeds struct {
	*Triggers
	// Both are by the name of a consumer.
	reading   map[string]reader
	forgotten map[string]bool
}

type reader struct {
	filter string
	stop   func()
}

// feedOf names a consumer by when its trigger was applied too, so one that comes back owes nothing for the time between.
func (f *feeds) feedOf(t catalog.Trigger) streams.Feed {
	const longest = 200
	name := strings.ReplaceAll(fmt.Sprintf("%s_%s_%s", f.Namespace, t.Machine, t.Name), ".", "_")
	digest := stored.KeyOf(t.Machine, t.Name, strconv.FormatInt(int64(t.Since), 10)).String()[:12]
	return streams.Feed{Name: name[:min(len(name), longest)] + "_" + digest, Stream: t.NATS.Stream, Filter: t.NATS.Subject, Since: t.Since}
}

// follow has exactly the streams of some triggers read.
func (f *feeds) follow(all *catalog.Triggers) {
	current := map[string]bool{}
	for _, t := range all.Readers {
		feed := f.feedOf(t)
		current[feed.Name] = true
		old, reads := f.reading[feed.Name]
		if reads && old.filter == feed.Filter {
			continue
		} else if reads {
			old.stop()
		}
		ctx, cancel := context.WithCancel(f.Term)
		done := make(chan struct{})
		f.reading[feed.Name] = reader{feed.Filter, func() {
			cancel()
			select {
			case <-done:
			case <-f.Term.Done():
			}
		}}
		f.Term.Go(func() {
			defer close(done)
			f.read(ctx, t, feed)
		})
	}
	for name, r := range f.reading {
		if !current[name] {
			r.stop()
			delete(f.reading, name)
		}
	}
	for _, t := range all.Retired {
		if feed := f.feedOf(t); !f.forgotten[feed.Name] && !current[feed.Name] {
			f.forgotten[feed.Name] = true
			f.Term.Go(func() { // the next term tries again
				f.Term.Setback(f.Store.App.Forget(f.Term, feed), "removing the consumer of a former trigger")
			})
		}
	}
}

// read returns when ctx ends.
func (f *feeds) read(ctx context.Context, t catalog.Trigger, feed streams.Feed) {
	l, since := f.lane(t.Machine), feed.Since
	for pause := time.Duration(0); task.Sleep(ctx, pause) == nil; pause = min(2*pause+50*time.Millisecond, time.Second) {
		// A consumer that has been lost begins again, but not with messages whose receipts are gone.
		feed.Since = max(since, schemas.TimeOf(time.Now().Add(time.Hour-stored.ReceiptAge)))
		var previous uint64
		err := f.Store.App.Read(ctx, feed, func(batch []streams.Message) error {
			messages := make([]Message, len(batch))
			for i, m := range batch {
				// With its time, a sequence is told from that of an earlier stream with the same name.
				id := fmt.Sprint(feed.Stream, " ", m.Seq, " ", int64(m.Time))
				messages[i] = Message{t.Machine, stored.Delivery{
					Key: stored.KeyOf(t.Machine, t.Name, id), Trigger: t.Name, Subject: m.Subject, Headers: HeadersOf(m.Header), Body: m.Data,
				}}
			}
			// So a backlog stays in its own stream, and the machine's hooks do not wait behind it.
			err := l.dealt.Await(ctx, previous)
			if err == nil {
				previous, err = f.Tray.Put(ctx, messages...)
			}
			if err == nil {
				pause = 0
				l.hear(previous)
			}
			return err
		})
		if ctx.Err() == nil {
			f.Term.Setback(fmt.Errorf("trigger %s of %s: stream %s: %w", t.Name, t.Machine, feed.Stream, err), "reading a trigger's stream")
		}
	}
}

// HeadersOf returns headers as expressions read them: by their names in lower case, with repeated ones joined.
func HeadersOf(header map[string][]string) map[string]string {
	headers := make(map[string]string, len(header))
	for name, values := range header {
		headers[strings.ToValidUTF8(strings.ToLower(name), "\uFFFD")] = strings.ToValidUTF8(strings.Join(values, ", "), "\uFFFD")
	}
	return headers
}
