package streams

import "context"

// ReadPage returns the next of a subject's messages, from a sequence on. It returns none only if the stream's leader has none.
func ReadPage(ctx context.Context, stream Stream, subject string, from uint64) ([]Message, error) {
	if page, _ := stream.Page(ctx, subject, max(from, 1)); len(page) > 0 { // if not, the leader says why
		return page, nil
	}
	m, err := stream.Get(ctx, Query{Seq: max(from, 1), NextFor: subject})
	if m.Seq == 0 {
		return nil, err
	}
	return []Message{m}, err
}

// ReadPages hands take all of a subject's messages from a sequence on, until one has reached another. It needs no consumer.
func ReadPages(ctx context.Context, stream Stream, subject string, from, to uint64, take func([]Message) error) error {
	for from <= to {
		page, err := ReadPage(ctx, stream, subject, from)
		if page == nil {
			return err
		}
		if err := take(page); err != nil {
			return err
		}
		from = page[len(page)-1].Seq + 1
	}
	return nil
}
