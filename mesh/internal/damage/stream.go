package damage

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"encoding/hex"
	"encoding/json"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/nats-io/nats-server/v2/server"

	"github.com/stagebell/stagebell/internal/topology"
	"github.com/stagebell/stagebell/mesh/internal/tally"
	"github.com/stagebell/stagebell/subjects"
)

const (
	blockSuffix = ".blk"
	indexName   = "index.db"
)

// stream is one stream's folder.
type stream struct {
	name, dir string
	// messages is the folder of its blocks.
	messages string
	blocks   []*block

	config  server.StreamConfig
	created int64
	// badSettings is what is wrong with those two, if anything.
	badSettings *Problem
	// halfUpdated is set if they are the earlier settings, since an update was cut short.
	halfUpdated bool
}

// openStream reads all but the blocks' content.
func openStream(dir string) (*stream, error) {
	s := &stream{name: filepath.Base(dir), dir: dir}
	// A purge of everything makes the first, and then puts it in the place of the second.
	for _, folder := range []string{"__new_msgs__", "msgs"} {
		s.messages = filepath.Join(dir, folder)
		entries, err := readDir(s.messages)
		if err != nil {
			return nil, err
		}
		for _, entry := range entries {
			number, isBlock := strings.CutSuffix(entry.Name(), blockSuffix)
			if index, err := strconv.Atoi(number); err == nil && isBlock {
				s.blocks = append(s.blocks, &block{index: index, path: filepath.Join(s.messages, entry.Name())})
			}
		}
		if len(s.blocks) > 0 {
			break
		}
	}
	slices.SortFunc(s.blocks, func(a, b *block) int { return cmp.Compare(a.index, b.index) })
	return s, s.readSettings()
}

// readDir takes a folder that is missing for an empty one.
func readDir(dir string) ([]fs.DirEntry, error) {
	entries, err := os.ReadDir(dir)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	return entries, err
}

func (s *stream) settingsFiles() []string {
	return []string{filepath.Join(s.dir, server.JetStreamMetaFile), filepath.Join(s.dir, server.JetStreamMetaFileSum)}
}

func (s *stream) readSettings() error {
	var content [2][]byte
	for i, path := range s.settingsFiles() {
		var err error
		content[i], err = os.ReadFile(path)
		switch {
		case errors.Is(err, fs.ErrPermission):
			return err
		case errors.Is(err, fs.ErrNotExist):
			s.badSettings = &Problem{Path: path, What: missing}
			return nil
		}
	}
	matches := func(settings []byte) bool {
		h := hasher(s.name)
		h.Write(settings)
		return hex.EncodeToString(h.Sum(nil)) == string(content[1])
	}
	if !matches(content[0]) {
		if earlier, err := os.ReadFile(filepath.Join(s.dir, earlierName)); err == nil && matches(earlier) {
			content[0], s.halfUpdated = earlier, true
		}
	}
	var info server.FileStreamInfo
	if !matches(content[0]) || json.Unmarshal(content[0], &info) != nil {
		s.badSettings = &Problem{Path: s.settingsFiles()[0], What: "does not match its checksum in " + server.JetStreamMetaFileSum}
		return nil
	}
	s.config, s.created = info.StreamConfig, info.Created.UnixNano()
	return nil
}

// is reports whether this is one of a mesh's streams, in any namespace.
func (s *stream) is(name func(subjects.Namespace) string) (subjects.Namespace, bool) {
	prefix, suffix, _ := strings.Cut(name("*"), "*")
	rest, begins := strings.CutPrefix(s.name, prefix)
	ns, ends := strings.CutSuffix(rest, suffix)
	return subjects.Namespace(ns), begins && ends
}

// takesCallers reports whether callers write to it, whose headers may be anything.
func (s *stream) takesCallers() bool {
	_, inbox := s.is(topology.InboxStream)
	return inbox
}

// queue reports whether it is a work queue, which records rebuild.
func (s *stream) queue() bool {
	_, named := s.is(topology.SummonStream)
	return named
}

// highest is the last sequence that the server will find.
func (s *stream) highest() (seq uint64) {
	for _, b := range s.blocks {
		seq = max(seq, b.highest)
	}
	return seq
}

// indexed makes a claim of the state that the server saves every few minutes and when it stops, for a store
// that has no tally. Exact means that nothing has been written since.
func (s *stream) indexed() (claim tally.Claim, exact bool) {
	const prefix = 2 // a mark and a version
	data, _ := os.ReadFile(filepath.Join(s.messages, indexName))
	end := len(data) - sumBytes
	if end < prefix+sumBytes {
		return claim, false
	}
	h := hasher(s.name)
	h.Write(data[:end])
	if h.Sum64() != le.Uint64(data[end:]) {
		return claim, false
	}
	var fields [5]uint64 // messages, bytes, the first sequence, its time, and the last sequence
	r := bytes.NewReader(data[prefix:end])
	for i := range fields {
		fields[i], _ = binary.ReadUvarint(r) // the checksum vouches for them
	}
	claim = tally.Claim{Floor: max(fields[2], 1) - 1, Last: fields[4], Counted: fields[4], Subjects: fields[0]}
	claim.Holes = claim.Last - min(claim.Floor+fields[0], claim.Last)
	return claim, len(s.blocks) > 0 && bytes.Equal(s.blocks[len(s.blocks)-1].sum, data[end-sumBytes:end])
}
