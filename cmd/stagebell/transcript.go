package main

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/stagebell/stagebell/client"
	"github.com/stagebell/stagebell/internal/terminal"
	"github.com/stagebell/stagebell/internal/transcript"
	"github.com/stagebell/stagebell/schemas"
	"github.com/stagebell/stagebell/stageworker/llm/model"
)

func (a *app) transcriptCommand() *cobra.Command {
	var with []string
	cmd := a.remote(&cobra.Command{
		Use:   "transcript RUN",
		Short: "Show what a run's models were sent and have said",
		Long: `Transcript shows every request of the run and its descendants, call by call: what was sent, each reply,
and each tool's arguments, result and time. Each message is shown once, when it joins the conversation.
The mesh has only a hash of each system prompt. --with shows the prompts in the files that fit theirs.`,
		Example: `  stagebell transcript trip-9
  stagebell transcript trip-9 --with flows/ --json`,
		Args:              takes,
		ValidArgsFunction: a.completeFirst(runIDs),
	}, func(ctx context.Context, c *client.Client, args []string) error {
		return a.transcript(ctx, c, args[0], with)
	})
	cmd.Flags().StringArrayVar(&with, "with", nil, "show the system prompts of the agents in `PATH`")
	_ = cmd.RegisterFlagCompletionFunc("with", completePaths)
	return cmd
}

func (a *app) transcript(ctx context.Context, c *client.Client, run string, with []string) error {
	set, err := a.load(with)
	if err != nil {
		return err
	}
	prompts := map[string]string{}
	for _, agent := range set.Agents {
		prompts[transcript.Hash(agent.SystemPrompt)] = agent.SystemPrompt
	}
	out := bufio.NewWriter(a.stdout)
	page, empty := transcriptPage{out: out, hasFiles: with != nil}, true
	for data, err := range c.Transcript(ctx, run) {
		var entry transcript.Entry
		if err == nil {
			err = json.Unmarshal(data, &entry)
		}
		if err != nil {
			return errors.Join(err, out.Flush())
		}
		entry.Prompt, empty = prompts[entry.Hash], false
		if a.json {
			fmt.Fprintln(out, schemas.JSON(entry))
		} else {
			page.print(&entry)
		}
	}
	if empty {
		fmt.Fprintf(a.stderr, "No model agent has saved anything for run %s.\n", run)
	}
	return out.Flush()
}

// transcriptPage prints entries as text. Whatever others have written is indented and cleaned, in a pipe too, so that
// it can neither pass for a heading nor drive a pager.
type transcriptPage struct {
	out      *bufio.Writer
	hasFiles bool
	begun    bool
}

func (p *transcriptPage) print(e *transcript.Entry) {
	switch e.Type {
	case transcript.KindAttempt:
		if p.begun {
			fmt.Fprintln(p.out)
		}
		p.begun = true
		p.head("== run "+e.Run, "state "+e.State, "agent "+e.Agent, when(e.Attempt > 1, "attempt %d", e.Attempt), when(e.Turn > 1, "turn %d", e.Turn),
			when(e.Resumed > 0, "resumed"), when(e.Time != 0, "%s", clock(e.Time)))
	case transcript.KindSystem:
		p.system(e)
	case transcript.KindMemory:
		p.memory(e)
	case transcript.KindUser:
		p.message("user", model.Message{Text: e.Text, Files: e.Files})
	case transcript.KindRequest:
		p.request(e)
	case transcript.KindReply:
		p.message("reply", model.Message{Text: e.Text, Calls: e.Calls})
	case transcript.KindApproved:
		p.head("approved " + e.Tool + " " + e.Arguments)
	case transcript.KindTool:
		p.head("tool "+e.Tool+" "+e.Arguments, when(e.Failed, "failed"), took(e), used(e))
		p.body(e.Text + transcript.Named(e.Files))
	case transcript.KindCompacted:
		p.head("compacted: " + e.Reason)
		p.body(e.Text)
	default:
		p.head(string(e.Type))
		p.body(e.Error + e.Text)
	}
}

func (p *transcriptPage) system(e *transcript.Entry) {
	if e.Hash != "" || e.Instructions != "" {
		why := either(p.hasFiles, "no agent in the files has it now", "--with PATH shows it")
		p.head("system", when(e.Hash != "" && e.Prompt == "", "prompt %.12s (%s)", e.Hash, why))
		p.body(e.Prompt)
		p.body(e.Instructions)
	}
	var names []string
	for _, t := range e.Tools {
		names = append(names, t.Name)
	}
	if names != nil {
		p.head("tools: " + strings.Join(names, ", "))
	}
	if e.Text != "" {
		p.head("retold, since the entry has changed")
		p.body(e.Text)
	}
}

func (p *transcriptPage) memory(e *transcript.Entry) {
	if e.Text != "" {
		p.head("remembered summary")
		p.body(e.Text)
	}
	if e.Older > 0 {
		p.head("remembered " + count(e.Older, "older turn") + ", each shown in its own transcript")
	}
	for _, m := range e.Messages {
		p.message("remembered "+either(m.Results != nil, "results", either(m.Role == model.User, "user", "reply")), m)
	}
}

func (p *transcriptPage) request(e *transcript.Entry) {
	p.head("request"+when(e.Summary, " for a summary")+when(e.Model != "", " to %s%s", when(e.Fallback, "the fallback "), e.Model),
		when(e.Sent > 0, "%s", count(e.Sent, "message")), took(e), used(e))
	p.body(e.Text)
	if e.Error != "" {
		p.head("no reply")
		p.body(e.Error)
	}
}

func (p *transcriptPage) message(head string, m model.Message) {
	p.head(head)
	p.body(m.Text + transcript.Named(m.Files))
	for _, call := range m.Calls {
		p.body(terminal.Line("→ " + call.Name + " " + call.Arguments))
	}
	for _, result := range m.Results {
		p.body(result.Text)
	}
}

func (p *transcriptPage) head(parts ...string) {
	fmt.Fprintln(p.out, terminal.Line(strings.Join(slices.DeleteFunc(parts, func(part string) bool { return part == "" }), ", ")))
}

func (p *transcriptPage) body(text string) {
	for line := range strings.Lines(terminal.Clean(text)) {
		fmt.Fprintln(p.out, strings.TrimRight("    "+line, " \n"))
	}
}

func took(e *transcript.Entry) string {
	if e.MS == nil {
		return ""
	}
	return terminal.Duration(time.Duration(*e.MS) * time.Millisecond)
}

func used(e *transcript.Entry) string {
	if e.Usage == nil || e.Usage.IsZero() {
		return ""
	}
	_, tokens, _ := strings.Cut(describeUsage(*e.Usage), ", ") // after the count of requests
	return tokens
}
