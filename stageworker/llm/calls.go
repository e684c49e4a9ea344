package llm

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/stagebell/stagebell/internal/host"
	"github.com/stagebell/stagebell/internal/transcript"
	"github.com/stagebell/stagebell/schemas"
	"github.com/stagebell/stagebell/stageworker/llm/internal/media"
	"github.com/stagebell/stagebell/stageworker/llm/internal/toolbox"
	"github.com/stagebell/stagebell/stageworker/llm/internal/toolset"
	"github.com/stagebell/stagebell/stageworker/llm/model"
	"github.com/stagebell/stagebell/stageworker/llm/tool"
)

// toolsAtOnce bounds the calls of one reply that run at the same time.
const toolsAtOnce = 16

// job is a call of one of the entry's tools, on its way to an outcome.
type job struct {
	index     int
	id        string // the model's, for the call
	tool      *toolset.Tool
	use, key  string         // both follow from what the model has asked for, whatever a person makes of it
	arguments map[string]any // without the hidden ones
	written   string         // the arguments as the tool gets them
	edited    bool
}

// suspension is what the open calls wait for. As an error, it ends the holder's work and not the attempt.
type suspension []schemas.Need

func (suspension) Error() string { return "the call is suspended" }

// listTools returns the entry's tools, under the terms of the call's run.
func (s *session) listTools(ctx context.Context) (tools []tool.Tool, err error) {
	terms := map[string]toolset.Terms{}
	for name, given := range s.call.Tools {
		var with any
		if given.With != nil {
			if with, err = s.call.Load(*given.With); err != nil {
				return nil, fmt.Errorf("reading the hidden arguments of tool %s: %w", name, err)
			}
		}
		hidden, _ := with.(map[string]any)
		terms[name] = toolset.Terms{ToolTerms: given, Hidden: hidden}
	}
	listed, err := s.tools.Tools(ctx, terms)
	s.listed = make(map[string]*toolset.Tool, len(listed))
	for i, t := range listed {
		tools, s.listed[t.Name] = append(tools, t.Tool), &listed[i]
	}
	return tools, err
}

// settle gives each open call an outcome, except those that an own tool leaves open. If some wait for a person or an
// agent, it runs the others and returns a [suspension].
func (s *session) settle(ctx context.Context) error {
	var jobs []*job
	var needs suspension
	earlier := map[string]int{} // uses in this message
	for i, call := range s.t.Open() {
		if s.t.Open() == nil {
			break
		}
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
		}
		if isGuardrail(err) {
			return err
		}
		if j == nil {
			continue
		}
		// The key depends on what is asked, not on when, so it also outlasts a transcript that is lost.
		j.index, j.key = i, digest(s.call.Key, j.use, s.t.Uses[j.use]+earlier[j.use])
		earlier[j.use]++
		allowed, err := s.allow(j, &needs)
		if allowed && j.tool.Need != nil {
			err = s.callAgent(ctx, j, &needs)
		} else if allowed {
			jobs = append(jobs, j)
		}
		if err != nil {
			return err
		}
	}
	if err := s.run(ctx, jobs); err != nil || needs == nil {
		return err
	}
	if err := cmp.Or(s.overspent(), s.save()); err != nil {
		return err
	}
	for i := range needs {
		if needs[i].Call != "" {
			needs[i].Budget = s.budgetLeft()
		}
	}
	return needs[:min(len(needs), schemas.MaxNeeds)] // the rest are found again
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
	if own, isOwn := s.own[t.Name]; isOwn {
		if err := toolbox.Validate(t, arguments); err != nil {
			return nil, nil, err
		}
		_, span := s.toolSpan(ctx, t.Name, call.ID)
		outcome, err := own.use(arguments)
		span.end(err)
		if outcome != nil {
			outcome.Tool = t.Name
		}
		return nil, outcome, err
	}
	j := &job{id: call.ID, tool: s.listed[t.Name], written: call.Arguments}
	if j.arguments, err = s.admit(j.tool, arguments, "a call of the tool "); err != nil {
		return nil, nil, err
	}
	if len(s.output) > 0 || j.tool.Bound() { // so that the tool reads what was judged, even if the model wrote a key twice
		j.written = schemas.JSON(j.arguments)
	}
	j.use = digest(t.Name, j.arguments)
	return j, nil, nil
}

// admit returns arguments as a tool may be given them, whoever wrote them.
func (s *session) admit(t *toolset.Tool, arguments map[string]any, what string) (map[string]any, error) {
	guarded, err := s.output.Apply(what+t.Name, t.Visible(arguments), nil)
	if err != nil {
		return nil, err
	}
	arguments = guarded.(map[string]any)
	return arguments, toolbox.Validate(&t.Tool, arguments)
}

// run saves before a tool that may have an effect starts, and as soon as it has ended.
func (s *session) run(ctx context.Context, jobs []*job) error {
	if slices.ContainsFunc(jobs, func(j *job) bool { return !j.tool.ReadOnly }) {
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
			text, failure, began := "", errors.New("the tool ended its goroutine"), time.Now()
			ctx, span := s.toolSpan(ctx, j.tool.Name, j.id)
			host.VoiceOf(ctx).Tool(j.tool.Name, j.id, schemas.ToolBegan)
			files := &resultFiles{s: s, ctx: ctx}
			defer func() { // so that it is reached after runtime.Goexit too
				span.end(failure)
				j.tellEnd(ctx, failure)
				if failure != nil && ctx.Err() != nil { // it was cut off, and is for the next holder to run
					err = context.Cause(ctx)
					return
				}
				outcome := s.ran(j, text, failure)
				outcome.MS = new(time.Since(began).Milliseconds())
				if !outcome.Failed {
					outcome.Files = files.all()
				}
				recording.Lock()
				defer recording.Unlock()
				s.t.Add(transcript.Event{Outcome: outcome})
				if !j.tool.ReadOnly {
					err = s.save()
				}
			}()
			call := tool.Call{Arguments: json.RawMessage(j.written), Key: j.key, Run: s.call.Run, State: s.call.State, Attempt: s.call.Attempt, Attach: files.attach}
			text, failure = toolbox.Run(media.Attaching(ctx, files.attach), &j.tool.Tool, call)
			return nil
		})
	}
	return group.Wait()
}

func (j *job) tellEnd(ctx context.Context, failure error) {
	phase := schemas.ToolEnded
	if failure != nil {
		phase = schemas.ToolFailed
	}
	host.VoiceOf(ctx).Tool(j.tool.Name, j.id, phase)
}

// ran is the outcome of a job whose tool has been called.
func (s *session) ran(j *job, text string, failure error) *transcript.Outcome {
	outcome := s.outcome(text, failure)
	outcome.Index, outcome.Tool, outcome.Use = j.index, j.tool.Name, j.use
	if j.edited {
		outcome.Arguments = j.written
		outcome.Text = paragraphs(s.quoting("A person changed the arguments before approving this call.", "It ran with", j.written), outcome.Text)
	}
	return outcome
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
