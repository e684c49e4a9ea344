package llm

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"slices"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/stagebell/stagebell/internal/host"
	"github.com/stagebell/stagebell/internal/transcript"
	"github.com/stagebell/stagebell/schemas"
	"github.com/stagebell/stagebell/stageworker/llm/internal/toolbox"
	"github.com/stagebell/stagebell/stageworker/llm/model"
	"github.com/stagebell/stagebell/stageworker/llm/tool"
)

// toolsAtOnce bounds the calls of one reply that run at the same time.
const toolsAtOnce = 16

// job is a call that is fit to run.
type job struct {
	index int
	tool  *tool.Tool
	call  tool.Call
	use   string
	id    string // the model's, for the call
}

// settle gives each open call an outcome, except those that an own tool leaves open.
func (s *session) settle(ctx context.Context) error {
	var jobs []job
	earlier := map[string]int{} // uses in this message
	for i, call := range s.t.Open() {
		if done := s.t.Outcome(i); done != nil {
			earlier[done.Use]++
			continue
		}
		j, outcome, err := s.prepare(ctx, call)
		if err != nil {
			outcome = &transcript.Outcome{Text: err.Error(), Failed: true}
		}
		if outcome != nil {
			outcome.Index = i
			s.t.Add(transcript.Event{Outcome: outcome})
		} else if j != nil {
			// The key depends on what is asked, not on when, so it also outlasts a transcript that is lost.
			j.index, j.call.Key = i, digest(s.call.Key, j.use, s.t.Uses[j.use]+earlier[j.use])
			jobs = append(jobs, *j)
			earlier[j.use]++
		}
		if isGuardrail(err) {
			return err
		}
		if s.t.Open() == nil {
			break
		}
	}
	return s.run(ctx, jobs)
}

func isGuardrail(err error) bool {
	known, ok := errors.AsType[*schemas.Error](err)
	return ok && known.Kind == schemas.KindGuardrail
}

// prepare checks a call, and carries it out if the tool is the session's own.
func (s *session) prepare(ctx context.Context, call model.Call) (*job, *transcript.Outcome, error) {
	if s.toolsClosed() {
		return nil, nil, errors.New("no tool can be used now: give your answer")
	}
	t, arguments, err := s.box.Find(call)
	if err != nil {
		return nil, nil, err
	}
	own, isOwn := s.own[t.Name]
	written := json.RawMessage(call.Arguments)
	if !isOwn && len(s.output) > 0 {
		guarded, err := s.output.Apply("a call of the tool "+t.Name, arguments, nil)
		if err != nil {
			return nil, nil, err
		}
		arguments, written = guarded.(map[string]any), json.RawMessage(schemas.JSON(guarded))
	}
	if err := toolbox.Validate(t, arguments); err != nil {
		return nil, nil, err
	}
	if isOwn {
		_, span := s.toolSpan(ctx, t.Name, call.ID)
		outcome, err := own.use(arguments)
		span.end(err)
		if outcome != nil {
			outcome.Tool = t.Name
		}
		return nil, outcome, err
	}
	return &job{
		tool: t, use: digest(t.Name, arguments), id: call.ID,
		call: tool.Call{Arguments: written, Run: s.call.Run, State: s.call.State, Attempt: s.call.Attempt},
	}, nil, nil
}

// run saves before a tool that may have an effect starts, and as soon as it has ended.
func (s *session) run(ctx context.Context, jobs []job) error {
	if slices.ContainsFunc(jobs, func(j job) bool { return !j.tool.ReadOnly }) {
		if err := s.save(); err != nil {
			return err
		}
	}
	var recording sync.Mutex
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(toolsAtOnce)
	for _, j := range jobs {
		group.Go(func() (err error) {
			if ctx.Err() != nil {
				return context.Cause(ctx)
			}
			text, failure := "", errors.New("the tool ended its goroutine")
			ctx, span := s.toolSpan(ctx, j.tool.Name, j.id)
			voice := host.VoiceOf(ctx)
			voice.Tool(j.tool.Name, j.id, schemas.ToolBegan)
			defer func() { // so that it is reached after runtime.Goexit too
				span.end(failure)
				if failure == nil {
					voice.Tool(j.tool.Name, j.id, schemas.ToolEnded)
				} else {
					voice.Tool(j.tool.Name, j.id, schemas.ToolFailed)
				}
				if failure != nil && ctx.Err() != nil { // it was cut off, and is for the next holder to run
					err = context.Cause(ctx)
					return
				}
				outcome := s.outcome(text, failure)
				outcome.Index, outcome.Tool, outcome.Use = j.index, j.tool.Name, j.use
				recording.Lock()
				defer recording.Unlock()
				s.t.Add(transcript.Event{Outcome: outcome})
				if !j.tool.ReadOnly {
					err = s.save()
				}
			}()
			text, failure = toolbox.Run(ctx, j.tool, j.call)
			return nil
		})
	}
	return group.Wait()
}

// outcome makes the result of a tool or a sub-agent fit to be stored and sent. The cut comes last,
// since it could hide a key or a match by splitting it.
func (s *session) outcome(text string, failure error) *transcript.Outcome {
	if failure != nil {
		text = s.secrets.Mask(failure.Error())
	}
	text, denied := s.input.Filter("the result is withheld, as it", toolbox.Clean(s.keys.MaskValues(text)))
	if denied != nil {
		return &transcript.Outcome{Text: denied.Error(), Failed: true}
	}
	return &transcript.Outcome{Text: toolbox.Cap(text, cmp.Or(s.entry.MaxToolBytes, defaultToolBytes)), Failed: failure != nil}
}
