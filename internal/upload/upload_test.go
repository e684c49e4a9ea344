package upload_test

import (
	"bytes"
	"errors"
	"io"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/stagebell/stagebell/internal/refs"
	"github.com/stagebell/stagebell/internal/upload"
	"github.com/stagebell/stagebell/schemas"
)

// store holds the parts of one value.
type store struct {
	id    string
	parts [][]byte
}

func (s *store) put(id string, part int, data []byte) error {
	if part != len(s.parts) || part > 0 && id != s.id {
		return errors.New("a part is out of place")
	}
	s.id, s.parts = id, append(s.parts, slices.Clone(data))
	return nil
}

func (s *store) load(id string, part int) ([]byte, error) {
	if id != s.id || part >= len(s.parts) {
		return nil, schemas.ErrNoValue
	}
	return s.parts[part], nil
}

const inline = 100

func write(t *testing.T, data []byte, step int) (*store, schemas.Value) {
	t.Helper()
	s := &store{}
	w := upload.Writer{Put: s.put, Inline: inline}
	for chunk := range slices.Chunk(data, step) {
		if n, err := w.Write(chunk); n != len(chunk) || err != nil {
			t.Fatalf("wrote %d of %d: %v", n, len(chunk), err)
		}
	}
	v, err := w.Finish()
	if err != nil {
		t.Fatal(err)
	}
	return s, v
}

func TestSmallValuesStayInPlace(t *testing.T) {
	for _, text := range []string{"", strings.Repeat("\xff", inline)} {
		if s, v := write(t, []byte(text), 7); v != (schemas.Value{Inline: text}) || s.parts != nil {
			t.Errorf("%d bytes: got %v and %d parts", len(text), v, len(s.parts))
		}
	}
}

func TestLargeValuesComeBackWhole(t *testing.T) {
	data, ids := make([]byte, 2*schemas.PartBytes+1), map[string]bool{}
	_, _ = rand.NewChaCha8([32]byte{}).Read(data)
	for _, size := range []int{inline + 1, schemas.PartBytes - 1, schemas.PartBytes, schemas.PartBytes + 1, len(data)} {
		for _, step := range []int{1000, len(data)} {
			s, v := write(t, data[:size], step)
			got, err := io.ReadAll(upload.Open(*v.Ref, s.load))
			if err != nil || !bytes.Equal(got, data[:size]) || len(s.parts) != refs.Parts(*v.Ref) {
				t.Errorf("%d bytes in steps of %d: got %d in %d parts, %v", size, step, len(got), len(s.parts), err)
			}
			if ids[s.id] || !strings.HasPrefix(s.id, schemas.UploadPrefix) {
				t.Errorf("the id is %q", s.id)
			}
			ids[s.id] = true
		}
	}
}

func TestLimits(t *testing.T) {
	part := make([]byte, schemas.PartBytes)
	for limit, blob := range map[int64]bool{schemas.MaxValueBytes: false, schemas.MaxBlobBytes: true} {
		w := upload.Writer{Put: func(string, int, []byte) error { return nil }, Blob: blob}
		for range limit / schemas.PartBytes {
			if _, err := w.Write(part); err != nil {
				t.Fatalf("below %d: %v", limit, err)
			}
		}
		if _, err := w.Write([]byte{0}); err == nil || !strings.Contains(err.Error(), "larger than the limit") {
			t.Errorf("past %d: %v", limit, err)
		}
	}
}

func TestAFailureToStoreIsReported(t *testing.T) {
	errFull := errors.New("full")
	failing := func(string, int, []byte) error { return errFull }
	w := upload.Writer{Put: failing}
	if _, err := w.Write(make([]byte, schemas.PartBytes)); !errors.Is(err, errFull) {
		t.Errorf("Write: %v", err)
	}
	w.Put = func(string, int, []byte) error { return nil }
	if _, err := w.Write([]byte("more")); !errors.Is(err, errFull) {
		t.Errorf("a later Write: %v", err)
	}
	if _, err := w.Finish(); !errors.Is(err, errFull) {
		t.Errorf("Finish after a failed Write: %v", err)
	}
	w = upload.Writer{Put: failing}
	if _, err := w.Write([]byte("a")); err != nil {
		t.Fatal(err)
	}
	if _, err := w.Finish(); !errors.Is(err, errFull) {
		t.Errorf("Finish: %v", err)
	}
}

func TestACutValueIsAnErrorAndNotAnEnd(t *testing.T) {
	s, v := write(t, make([]byte, schemas.PartBytes+2), 1000)
	for _, parts := range [][][]byte{s.parts[:1], {s.parts[0], s.parts[1][:1]}} {
		cut := store{s.id, parts}
		if _, err := io.ReadAll(upload.Open(*v.Ref, cut.load)); !errors.Is(err, schemas.ErrNoValue) {
			t.Errorf("got %v", err)
		}
	}
}
