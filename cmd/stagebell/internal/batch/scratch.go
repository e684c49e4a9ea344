package batch

import (
	"io"
	"os"
)

// scratch is a temporary file that not even kill -9 leaves behind, where the system allows that.
type scratch struct {
	*os.File
	linked bool
}

func newScratch() (*scratch, error) {
	file, err := os.CreateTemp("", "stagebell-batch-")
	if err != nil {
		return nil, err
	}
	return &scratch{file, os.Remove(file.Name()) != nil}, nil
}

func (s *scratch) from(offset int64) io.Reader { return io.NewSectionReader(s, offset, 1<<62) }

func (s *scratch) discard() {
	_ = s.Close()
	if s.linked {
		_ = os.Remove(s.Name())
	}
}
