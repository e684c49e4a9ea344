package llm

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"sync"
	"unicode/utf8"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/stagebell/stagebell/internal/host"
	"github.com/stagebell/stagebell/internal/naming"
	"github.com/stagebell/stagebell/internal/protocol"
	"github.com/stagebell/stagebell/internal/refs"
	"github.com/stagebell/stagebell/schemas"
	"github.com/stagebell/stagebell/stageworker"
	"github.com/stagebell/stagebell/stageworker/llm/internal/media"
	"github.com/stagebell/stagebell/stageworker/llm/model"
)

const (
	// maxTextBytes is about a million tokens, which is the largest of windows.
	maxTextBytes = 4 << 20
	// maxResultFiles bounds the files of one tool's result.
	maxResultFiles = 20
)

var errKind = errors.New("is not " + media.Kinds)

// attachments reads the blobs that the state has attached. Each has a section, which names an image or a PDF and holds
// a text whole. What the entry's own model would refuse fails the call here, before any request.
func (s *session) attachments() (sections []section, files []model.File, err error) {
	limits, total := media.LimitsOf(s.spec.Provider), int64(0)
	for _, field := range s.call.Attach {
		blob, present := refs.Blob(s.call.Context[field])
		if !present {
			sections = append(sections, section{heading: "\n\nNo file was given as " + field + ".", value: ""})
			continue
		}
		f, text, err := s.readAttached(field, blob, limits)
		total += f.Size
		if err == nil && total > limits.Total {
			err = stageworker.Final(fmt.Errorf("takes the files past %d MiB in all", limits.Total>>20))
		}
		if err != nil {
			return nil, nil, fmt.Errorf("agent %s cannot be sent field %s: %s %w", s.name, field, cmp.Or(blob.Name, "its file"), err)
		}
		sections = append(sections, section{heading: "\n\nAttached as " + field + ": ", value: cmp.Or(blob.Name, "a file"), attached: true})
		if f.MediaType == "" {
			sections = append(sections, section{heading: ", which reads:\n", value: text, attached: true})
		} else {
			files = append(files, f)
		}
	}
	return sections, files, nil
}

// unsentFiles returns those of the brief that the conversation does not have.
func (s *session) unsentFiles() []model.File {
	return slices.DeleteFunc(slices.Clone(s.brief.files), func(f model.File) bool {
		return slices.ContainsFunc(s.t.Messages, func(m model.Message) bool { return hasFile(m.Files, f) })
	})
}

func hasFile(files []model.File, f model.File) bool {
	return slices.ContainsFunc(files, func(other model.File) bool { return other.Ref == f.Ref })
}

// readAttached returns a file or else a text. An error follows the file's name.
func (s *session) readAttached(field string, blob schemas.Blob, limits media.Limits) (f model.File, text string, err error) {
	stream, err := s.call.FieldReader(field)
	if err != nil {
		return f, "", err
	}
	content := bufio.NewReader(stream)
	head, err := content.Peek(int(min(blob.Size, media.HeadBytes)))
	if err != nil {
		return f, "", fmt.Errorf("cannot be read: %w", err)
	}
	kind := media.KindOf(head)
	if kind == "" {
		text, err = readText(content, blob, head)
		return f, text, err
	}
	f = model.File{MediaType: kind, Ref: blob.Ref, Size: blob.Size}
	if err := limits.Check(f); err != nil {
		return f, "", stageworker.Final(err)
	}
	if f.Name, err = s.input.Filter("has a name that", cmp.Or(blob.Name, field)); err != nil {
		return f, "", stageworker.Final(err)
	}
	if f.Data, err = io.ReadAll(content); err != nil {
		return f, "", fmt.Errorf("cannot be read: %w", err)
	}
	if err := limits.Check(f); err != nil { // now for its pixels
		return f, "", stageworker.Final(err)
	}
	f.Tokens = media.Tokens(f)
	s.files.put(f)
	f.Data = nil
	return f, "", nil
}

// readText takes UTF-8, or UTF-16 with its mark. A text that is called an image or a PDF is a download gone wrong.
func readText(content io.Reader, blob schemas.Blob, head []byte) (string, error) {
	unfit := func(why string) error {
		return stageworker.Final(fmt.Errorf("(%s) %s", cmp.Or(blob.MediaType, "of no stated type"), why))
	}
	utf16 := bytes.HasPrefix(head, []byte("\xff\xfe")) || bytes.HasPrefix(head, []byte("\xfe\xff"))
	switch {
	case strings.HasPrefix(blob.MediaType, "image/"), blob.MediaType == media.PDF:
		return "", unfit(errKind.Error() + ", by its content")
	case !utf16 && bytes.ContainsFunc(head, isBinary):
		return "", unfit(errKind.Error() + ", nor text")
	case blob.Size > maxTextBytes:
		return "", unfit(fmt.Sprintf("has %d bytes, and what %s may have %d MiB", blob.Size, errKind, maxTextBytes>>20))
	}
	data, err := io.ReadAll(transform.NewReader(content, unicode.BOMOverride(encoding.Nop.NewDecoder())))
	switch {
	case err != nil:
		return "", fmt.Errorf("cannot be read: %w", err)
	case !utf8.Valid(data) || bytes.ContainsFunc(data, isBinary):
		return "", unfit(errKind.Error() + ", nor text in UTF-8")
	}
	return string(data), nil
}

func isBinary(r rune) bool { return r < '\a' || r > '\r' && r < '\x1a' }

// filesToRemember gives the references of as many attached files as fit in an entry.
func (s *session) filesToRemember() string {
	files := slices.Clone(s.brief.files)
	for i := range files {
		files[i].Run = cmp.Or(s.call.Root, s.call.Run)
	}
	for ; len(files) > 0; files = files[:len(files)-1] {
		if text := schemas.JSON(files); len(text) <= protocol.MaxSummaryBytes {
			return text
		}
	}
	return ""
}

// recallFiles leaves out what the guardrails cannot read, as for a tool's result. The entry's input still names it.
func (s *session) recallFiles(stored string) (files []model.File) {
	if len(s.input) > 0 || json.Unmarshal([]byte(stored), &files) != nil {
		return nil
	}
	return slices.DeleteFunc(files, func(f model.File) bool { return f.Run == "" })
}

// resultFiles gathers the files of one tool's result.
type resultFiles struct {
	s   *session
	ctx context.Context

	mu    sync.Mutex
	files []model.File
	bytes int64
}

// attach stores a file under the run, so that the checkpoint needs only its reference.
func (r *resultFiles) attach(given model.File) (err error) {
	f := model.File{Name: naming.File(r.s.keys.MaskValues(given.Name)), MediaType: media.KindOf(given.Data), Data: given.Data, Size: int64(len(given.Data))}
	limits := media.LimitsOf(r.s.spec.Provider)
	r.mu.Lock()
	defer r.mu.Unlock()
	switch unfit := limits.Check(f); {
	case f.MediaType == "":
		return fmt.Errorf("it %w", errKind)
	case unfit != nil:
		return fmt.Errorf("it %w", unfit)
	case len(r.s.input) > 0:
		return errors.New("the agent's input guardrails cannot read it")
	case len(r.files) == maxResultFiles || r.bytes+f.Size > limits.Total:
		return fmt.Errorf("a result may have %d files, of %d MiB in all", maxResultFiles, limits.Total>>20)
	}
	if f.Ref, err = host.KeeperOf(r.ctx).Keep(f.Data); err != nil {
		return err
	}
	f.Tokens, f.Data = media.Tokens(f), nil
	r.files, r.bytes = append(r.files, f), r.bytes+f.Size
	return nil
}

func (r *resultFiles) all() []model.File {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Clone(r.files)
}

// contents holds files' bytes by their references.
type contents map[string][]byte

func (c *contents) put(f model.File) {
	if *c == nil {
		*c = contents{}
	}
	(*c)[f.Ref] = f.Data
}

// loadFiles gives the files of some messages their content, or puts words in their place. It changes no slice but
// the one that it is given. A [model.Error] says that the model cannot be sent them.
func (s *session) loadFiles(ctx context.Context, messages []model.Message, m *candidate) error {
	l := fileLoader{s: s, keeper: host.KeeperOf(ctx), limits: media.LimitsOf(m.spec.Provider)}
	for i := range messages {
		message := &messages[i]
		// A provider that has refused a file would refuse it again, beside the one that a retry has put in its place.
		unanswered := i+1 < len(messages) && messages[i+1].Role == model.User
		if err := l.load(&message.Files, &message.Text, true, unanswered); err != nil {
			return err
		}
		if slices.ContainsFunc(message.Results, func(r model.Result) bool { return len(r.Files) > 0 }) {
			message.Results = slices.Clone(message.Results)
		}
		for j := range message.Results {
			if err := l.load(&message.Results[j].Files, &message.Results[j].Text, false, false); err != nil {
				return err
			}
		}
	}
	if l.loaded != nil {
		s.files = l.loaded
	}
	return nil
}

type fileLoader struct {
	s      *session
	keeper host.Keeper
	limits media.Limits
	loaded contents
	bytes  int64
}

// load is for one message or result. The model must take what is attached to this call.
func (l *fileLoader) load(files *[]model.File, text *string, attached, unanswered bool) error {
	if len(*files) == 0 {
		return nil
	}
	var sent []model.File
	for _, f := range *files {
		if unanswered && !hasFile(l.s.brief.files, f) {
			*text = paragraphs(*text, media.Mention(f, "it has been replaced"))
			continue
		}
		var err error
		f.Data, err = l.content(f)
		switch unfit := l.limits.Check(f); {
		case errors.Is(err, schemas.ErrNoValue):
			*text = paragraphs(*text, media.Mention(f, "it is no longer kept"))
		case err != nil:
			return err
		case unfit != nil && attached && f.Run == "":
			return &model.Error{Message: fmt.Sprintf("%s %v", f.Name, unfit), Final: true}
		case unfit != nil:
			*text = paragraphs(*text, media.Mention(f, "it "+unfit.Error()))
		case l.bytes+f.Size > l.limits.Total:
			return &model.Error{Message: fmt.Sprintf("the conversation's files pass %d MiB in all", l.limits.Total>>20), Overflow: true}
		default:
			sent, l.bytes = append(sent, f), l.bytes+f.Size
			l.loaded.put(f)
		}
	}
	*files = sent
	return nil
}

func (l *fileLoader) content(f model.File) ([]byte, error) {
	if data, known := l.s.files[f.Ref]; known {
		return data, nil
	}
	data, err := l.keeper.Kept(f.Run, schemas.Ref{ID: f.Ref, Size: f.Size})
	if err != nil {
		return nil, fmt.Errorf("reading %s: %w", cmp.Or(f.Name, "a file"), err)
	}
	return data, nil
}
