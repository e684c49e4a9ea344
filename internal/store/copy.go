package store

import (
	"errors"
	"strings"

	"github.com/nats-io/nats.go"

	"github.com/stagebell/stagebell/internal/stored"
	"github.com/stagebell/stagebell/internal/streams"
	"github.com/stagebell/stagebell/internal/topology"
)

// CopyRecord writes a run's newest revision again, if that is no later than a sequence. It returns where that was,
// and where the copy is or 0.
func (l *Log) CopyRecord(run string, through uint64) (from, to uint64, err error) {
	m, err := l.store.Runs.Get(l.tasks, streams.Query{LastFor: topology.Record(l.store.ns, run)})
	if err == nil && len(m.Data) > 0 && m.Seq <= through {
		to, err = l.copy(m)
	}
	return m.Seq, to, err
}

// CopyPart writes the part of a small value again that is at a sequence, unless it has a later copy. For a revision,
// it writes the values that it carries.
func (l *Log) CopyPart(seq uint64) error {
	m, err := l.store.Runs.Get(l.tasks, streams.Query{Seq: seq, Fixed: true})
	if err != nil || m.Seq == 0 {
		return err
	}
	if key := l.store.key(m.Subject); strings.Contains(key, ".") {
		err = l.beforeMark(stored.TreeOfPart(key), func() error {
			_, err := l.copy(m)
			return err
		})
	} else {
		err = l.copyCarried(key, m)
	}
	if errors.Is(err, streams.ErrConflict) {
		return nil
	}
	return err
}

// beforeMark makes a write of a tree's, and keeps the mark of its purge back meanwhile. If that has come, it fails
// with [streams.ErrConflict].
func (l *Log) beforeMark(tree stored.Tree, write func() error) error {
	if err := l.uploading.Acquire(l.tasks, tree.Root, 1); err != nil {
		return err
	}
	defer l.uploading.Release(tree.Root, 1)
	if tree.Life != "" && l.marked.Contains(stored.Tree{Root: tree.Root, Life: tree.Life}) {
		return streams.ErrConflict
	}
	return write()
}

func (l *Log) copy(m streams.Message) (uint64, error) {
	header, text := nats.Header{stored.CopyHeader: {originOf(m)}}, m.Header.Get(stored.HeadHeader)
	if head, _ := stored.ParseHead(text); head.Flags.Has(stored.Carries) { // its values are copied apart
		head.Flags &^= stored.Carries
		text = head.String()
		m.Data, _ = stored.Unload(m.Data)
	}
	if text != "" {
		header.Set(stored.HeadHeader, text)
	}
	return l.write(&commit{writes: []streams.Write{{Subject: m.Subject, Header: header, Data: m.Data, Compare: true, Last: m.Seq}}})
}
