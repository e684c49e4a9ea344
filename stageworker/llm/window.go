package llm

import (
	"context"
	"fmt"
	"math"
	"sync/atomic"

	"github.com/stagebell/stagebell/internal/host"
	"github.com/stagebell/stagebell/internal/transcript"
	"github.com/stagebell/stagebell/stageworker/llm/model"
)

// Sizes are in bytes, since no two models count tokens alike.
const (
	frameBytes = 32 // around a message, a call or a result
	// tokenBytes is about what a token has of English. Most other text is denser.
	tokenBytes   = 4
	leastDensity = 0.28 // tokens in a byte
	// leastResult is the least of a result that is worth sending.
	leastResult = 100
)

// density is how many tokens a byte was, in the last large request to a model.
type density struct{ bits atomic.Uint64 }

func (d *density) get() float64 { return max(math.Float64frombits(d.bits.Load()), leastDensity) }

// learn passes over small requests, which are mostly what the provider adds.
func (m *candidate) learn(request *model.Request, tokens int64) {
	if limit := m.spec.MaxInputTokens; limit > 0 && tokens >= limit/4 {
		m.density.bits.Store(math.Float64bits(float64(tokens) / float64(sizeOfRequest(request))))
	}
}

// room is how large a request may be by the model's max_input_tokens.
func (m *candidate) room() int {
	if m.spec.MaxInputTokens == 0 {
		return math.MaxInt32
	}
	return int(min(float64(m.spec.MaxInputTokens)/m.density.get(), math.MaxInt32))
}

// roomAfter is what the provider's own figures, if it has given any, make of the room for a request like the one
// that it has refused. Some is left for the reply.
func roomAfter(overflow *model.Error, size int) int {
	if overflow.Window <= 0 || overflow.Tokens < overflow.Window {
		return size
	}
	return int(0.85 * float64(size) * float64(overflow.Window) / float64(overflow.Tokens))
}

func sizeOfRequest(request *model.Request) int {
	size := frameBytes + len(request.System) + len(request.Schema) + sizeOf(request.Messages)
	for _, t := range request.Tools {
		size += 2*frameBytes + len(t.Name) + len(t.Description) + len(t.Parameters)
	}
	return size
}

func sizeOf(messages []model.Message) (size int) {
	for _, m := range messages {
		size += frameBytes + len(m.Text) + sizeOfFiles(m.Files)
		for _, c := range m.Calls {
			size += 2*frameBytes + len(c.ID) + len(c.Name) + len(c.Arguments)
		}
		for _, r := range m.Results {
			size += frameBytes + len(r.ID) + len(r.Text) + sizeOfFiles(r.Files)
		}
	}
	return size
}

func sizeOfFiles(files []model.File) (size int) {
	for _, f := range files {
		size += int(f.Tokens) * tokenBytes
	}
	return size
}

// measure divides the next request into what must stay whole, and the rest.
func (s *session) measure() (fixed, rest int) {
	request := s.compose()
	all := sizeOfRequest(request)
	request.Messages = s.t.Tasks()
	fixed = sizeOfRequest(request)
	return fixed, max(all-fixed, 0)
}

const tooLargeAlone = "the system prompt, the tools and the task must stay whole, and leave no room"

// fit sees to it that the conversation fits a model's window. Overflow is the model's word that it does not, or nil.
func (s *session) fit(ctx context.Context, m *candidate, overflow *model.Error) error {
	if overflow == nil && m.spec.MaxInputTokens == 0 {
		return nil
	}
	fixed, rest := s.measure()
	if overflow == nil {
		room := max(m.room()-fixed, 0)
		switch {
		case fixed+rest <= m.room():
			return nil
		case int64(fixed/tokenBytes) > m.spec.MaxInputTokens:
			return &model.Error{Final: true, Message: fmt.Sprintf("its max_input_tokens is %d, but %s: they have about %d tokens",
				m.spec.MaxInputTokens, tooLargeAlone, int(float64(fixed)*m.density.get()))}
		}
		return s.shrink(ctx, fixed, room, room)
	}
	aim, most := rest*3/4, rest*7/8
	if room := max(roomAfter(overflow, fixed+rest)-fixed, min(rest/8, 512)); room < aim {
		aim, most = room, room
	}
	pieces := len(s.t.Past.Turns) + len(s.t.Rounds())
	if err := s.shrink(ctx, fixed, aim, most); err != nil {
		return err
	}
	if _, left := s.measure(); left >= rest && len(s.t.Past.Turns)+len(s.t.Rounds()) == pieces {
		return fmt.Errorf("%w (%s)", overflow, tooLargeAlone)
	}
	return nil
}

// shrink takes measures, the mildest first, until what need not stay whole is at most so large. It goes well below
// aim, so that many more turns or rounds fit before the next summary, and the provider's cache serves them.
func (s *session) shrink(ctx context.Context, fixed, aim, most int) error {
	window, share := fixed+aim, aim/5 // of each summary
	for _, measure := range []func(rest int) error{
		func(int) error {
			turns, rounds := s.oldest(aim)
			return s.summarize(ctx, turns, rounds, window, share)
		},
		func(int) error { return s.clip(ctx, share) },
		func(rest int) error { return s.cut(ctx, aim, rest) },
		func(int) error { return s.summarize(ctx, len(s.t.Past.Turns), len(s.t.Rounds()), window, share) },
		func(int) error { return s.clip(ctx, share) },
	} {
		_, rest := s.measure()
		if rest <= most {
			break
		}
		if err := measure(rest); err != nil {
			return err
		}
	}
	return nil
}

// oldest counts the turns and rounds that do not fit in half of the room, after those that are newer. The last round
// stays, since the model has yet to see its results. If that is nearly all there is, so does the rest.
func (s *session) oldest(room int) (turns, rounds int) {
	past, work := s.t.Past.Turns, s.t.Rounds()
	if s.t.Paused() { // its reasoning would not outlast any change
		return len(past), len(work)
	}
	var sizes []int
	for _, turn := range past {
		sizes = append(sizes, sizeOf(turn.Messages))
	}
	for _, round := range work {
		sizes = append(sizes, sizeOf(round))
	}
	n, kept := len(sizes), 0
	if len(work) > 0 {
		n, kept = n-1, sizes[n-1]
	}
	for n > 0 && kept+sizes[n-1] <= room/2 {
		n, kept = n-1, kept+sizes[n-1]
	}
	gain := 0
	for _, size := range sizes[:n] {
		gain += size
	}
	if gain <= room/5 && kept > room/2 {
		return 0, 0
	}
	return min(n, len(past)), max(n-len(past), 0)
}

func (s *session) clip(ctx context.Context, share int) error {
	if !s.t.Clips(share) {
		return nil
	}
	return s.compact(ctx, transcript.Compaction{Clip: max(share, 1)})
}

// cut shortens the longest of the newest results.
func (s *session) cut(ctx context.Context, aim, rest int) error {
	whole, sent := s.t.Results()
	lengths, before := make([]int, len(whole)), 0
	for i := range whole {
		lengths[i], before = len(whole[i].Text), before+len(sent[i].Text)
	}
	const mark = 2 * frameBytes
	each := transcript.Share(lengths, min(aim*2/3, aim-(rest-before))) - mark
	if each < leastResult || sizeOf([]model.Message{{Results: transcript.CutResults(whole, each)}}) >= sizeOf([]model.Message{{Results: sent}}) {
		return nil
	}
	return s.compact(ctx, transcript.Compaction{Cut: each})
}

// compact tells the history first. If the worker is lost before it saves, the next one compacts again, and says so too.
func (s *session) compact(ctx context.Context, c transcript.Compaction) error {
	if err := host.ConversantOf(ctx).Compacted(c.String()); err != nil {
		return err
	}
	s.t.Add(transcript.Event{Compaction: &c})
	return s.save()
}
