package damage

import (
	"cmp"
	"fmt"
	"path/filepath"
	"slices"
	"strconv"
	"time"

	"github.com/nats-io/nats-server/v2/server"

	"github.com/stagebell/stagebell/mesh/internal/tally"
)

// judge returns what is wrong with a stream whose blocks have been scanned.
func (s *stream) judge(claim tally.Claim) (problems []Problem) {
	if s.badSettings != nil {
		problem := *s.badSettings
		problem.remove = s.settingsFiles()
		problems = append(problems, problem)
	}
	lost, flawed := s.lacks(claim), false
	for i, b := range s.blocks {
		if b.flaw == nil || s.torn(i) && !lost {
			continue
		}
		problem := Problem{Path: b.path, What: b.flaw.what}
		if b.flaw.unseen {
			problem.remove = []string{b.path}
		}
		problems, flawed = append(problems, problem), true
	}
	if lost && !flawed {
		problems = append(problems, s.gaps(claim)...)
	}
	return problems
}

// torn reports whether a block's flaw may be the last write, which was never synced and so never acknowledged.
func (s *stream) torn(i int) bool {
	var after writes
	for _, b := range s.blocks[i:] {
		if b.writes.batch != "" {
			after.add(b.writes.batch)
		}
		after.several = after.several || b.writes.several
	}
	return s.blocks[i].flaw.unfinished && !after.several
}

// lacks reports whether the stream holds less than is claimed.
func (s *stream) lacks(claim tally.Claim) bool {
	config := &s.config
	switch {
	case claim.MayVanish:
		return false
	case s.highest() < claim.Last && !s.endsInTombstones():
		return true
	case claim.Holes == tally.Any, s.badSettings != nil, s.removesByItself(claim):
		return false
	case config.MaxMsgsPer == 1:
		return !s.losesOldest(claim) && s.subjects() < claim.Subjects
	}
	floor := s.floor(claim)
	return claim.Last > floor && claim.Last-floor-s.live(floor, claim.Last) > claim.Holes
}

// endsInTombstones reports whether the newest records are only of deletions. The last message may then be in none.
func (s *stream) endsInTombstones() bool {
	for _, b := range slices.Backward(s.blocks) {
		if b.highest > 0 {
			return len(b.spans) == 0
		}
	}
	return false
}

// removesByItself reports whether any message may have gone with nobody asking for it.
func (s *stream) removesByItself(claim tally.Claim) bool {
	return tally.RemovesAnywhere(&s.config) || slices.ContainsFunc(s.blocks, func(b *block) bool { return b.rollup > claim.Counted })
}

// losesOldest reports whether the stream's limits may have taken its oldest messages.
func (s *stream) losesOldest(claim tally.Claim) bool {
	const slack = time.Hour // for a clock that has been set back
	config := &s.config
	if config.MaxAge > 0 && time.Since(time.Unix(0, claim.Oldest)) > config.MaxAge-slack {
		return true
	}
	return config.Discard == server.DiscardOld && (config.MaxBytes > 0 || config.MaxMsgs > 0 && s.highest() > claim.Floor+uint64(config.MaxMsgs))
}

// floor is the sequence up to which messages may be gone.
func (s *stream) floor(claim tally.Claim) uint64 {
	if !s.losesOldest(claim) {
		return claim.Floor
	}
	first := claim.Last + 1
	for _, b := range slices.Backward(s.blocks) {
		if len(b.spans) > 0 {
			first = b.spans[0].first
		}
	}
	return max(claim.Floor, first-1)
}

func (s *stream) deleted() (seqs []uint64) {
	for _, b := range s.blocks {
		seqs = append(seqs, b.deleted...)
	}
	slices.Sort(seqs)
	return slices.Compact(seqs)
}

// within counts the sorted sequences from one through another.
func within(seqs []uint64, first, last uint64) uint64 {
	from, _ := slices.BinarySearch(seqs, first)
	to, _ := slices.BinarySearch(seqs, last+1)
	return uint64(to - from)
}

// live counts the messages after one sequence and up to another that have not been deleted.
func (s *stream) live(floor, last uint64) (n uint64) {
	deleted := s.deleted()
	for _, b := range s.blocks {
		for _, span := range b.spans {
			if first, last := max(span.first, floor+1), min(span.last, last); first <= last {
				n += last - first + 1 - within(deleted, first, last)
			}
		}
	}
	return n
}

func (s *stream) subjects() uint64 {
	var subjects []uint64
	for _, b := range s.blocks {
		subjects = append(subjects, b.subjects...)
	}
	slices.Sort(subjects)
	return uint64(len(slices.Compact(subjects)))
}

// gaps names the files at which messages end early. Deletions leave such gaps too, so the widest come first.
func (s *stream) gaps(claim tally.Claim) (problems []Problem) {
	const most = 3
	type gap struct {
		Problem
		width uint64
	}
	var found []gap
	deleted, reached := s.deleted(), s.floor(claim)
	var before *block
	end := &block{spans: []span{{first: claim.Last + 1}}}
	for _, b := range append(slices.Clip(s.blocks), end) {
		if len(b.spans) > 0 && b.spans[0].first > reached+1 {
			first, last := reached+1, b.spans[0].first-1
			problem := s.blame(before, b)
			problem.What += fmt.Sprintf(": messages %d to %d are not there", first, last)
			found = append(found, gap{problem, last - first + 1 - within(deleted, first, last)})
		}
		if len(b.spans) > 0 {
			reached = max(reached, b.spans[len(b.spans)-1].last)
		}
		if b != end && (len(b.spans) > 0 || b.highest == 0) {
			before = b
		}
	}
	slices.SortStableFunc(found, func(a, b gap) int { return cmp.Compare(b.width, a.width) })
	for i, gap := range found {
		if i == 0 || i < most && gap.width > 0 {
			problems = append(problems, gap.Problem)
		}
	}
	switch {
	case problems != nil:
		return problems
	case s.highest() < claim.Last: // it had no message, but the next would have a sequence that is taken
		return []Problem{s.blame(before, end)}
	}
	return []Problem{{Path: s.messages, What: "has fewer messages than were stored"}}
}

// blame names the cause of a gap between two blocks. Before the first is nil, and after the last is one with no index.
func (s *stream) blame(before, after *block) Problem {
	path := func(index int) string { return filepath.Join(s.messages, strconv.Itoa(index)+blockSuffix) }
	switch {
	case before == nil && after.index == 0:
		return Problem{Path: path(1), What: "is missing, and so is any later block"}
	case before == nil:
		return Problem{Path: path(max(after.index-1, 1)), What: "is missing"}
	case before.highest == 0:
		return Problem{Path: before.path, What: "is empty"}
	case after.index == 0:
		return Problem{Path: before.path, What: fmt.Sprintf("is cut short, or %d%s is missing", before.index+1, blockSuffix)}
	case after.index > before.index+1:
		return Problem{Path: path(before.index + 1), What: "is missing"}
	}
	return Problem{Path: before.path, What: "is cut short"}
}
