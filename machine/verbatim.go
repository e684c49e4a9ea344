package machine

import (
	"regexp"

	"github.com/stagebell/stagebell/internal/codec"
	"github.com/stagebell/stagebell/internal/decode"
	"github.com/stagebell/stagebell/internal/spec"
	"github.com/stagebell/stagebell/schemas"
)

// Some text is no template, and is used as it is written. It may hold the braces of another program, as in
// docker's {{.Names}}, so only what reads one of our variables is sure to be a mistake.
var (
	ownBraces = regexp.MustCompile(`\{\{\s*(?:[\w.]+\()*(?:(?:context|run|visits|error)[.\[]|` +
		`(?:input|output|data|item|index|iteration|now)(?:[.\[),]|\s*(?:\}\}|[-+*/=?])))[^{}]*\}*`)
	namedBraces = regexp.MustCompile(`\{\{\s*[A-Za-z_][\w.]*\s*\}\}`)
	goBraces    = regexp.MustCompile(`\{\{[^{}]*[{\s(][.$]|\{\{[.$]`)
)

// unexpanded returns a {{ }} in the text that may have been meant as a template, and whether it reads one of our variables.
func unexpanded(text string) (found []int, own bool) {
	found = ownBraces.FindStringIndex(text)
	if found != nil || goBraces.MatchString(text) {
		return found, found != nil
	}
	return namedBraces.FindStringIndex(text), false
}

const noTemplate = "%s is no template, so %s would stay as it is: %s"

// verbatim reports {{ }} in text that is no template. Report is for one that reads our variables; any other gets a warning.
func (u *unit) verbatim(at *string, key, advice string, report func(at any, format string, args ...any)) {
	found, own := unexpanded(*at)
	if found == nil {
		return
	}
	if !own {
		report = u.Warnf
	}
	report(decode.Within{Of: at, Offset: found[0]}, noTemplate, key, codec.Cut((*at)[found[0]:found[1]], 80), advice)
}

// verbatimAgent looks at an entry, none of which is a template. A description may well speak of one.
func (u *unit) verbatimAgent(a *schemas.Agent) {
	const advice = "put it in the input of the state that calls the agent"
	one := func(key string, at *string) { u.verbatim(at, key, advice, u.refuse) }
	each := func(key string, texts []string) {
		for i := range texts {
			one(key, &texts[i])
		}
	}
	u.verbatim(&a.Description, "description", advice, u.Warnf)
	one("system_prompt", &a.SystemPrompt)
	if a.Type != schemas.AgentHTTP { // whose url has braces of its own
		one("url", &a.URL)
	}
	one("subject", &a.Subject)
	each("command", a.Command)
	each("env", a.Env)
	for _, m := range modelsOf(a) {
		one("model", &m.Model)
		one("base_url", &m.BaseURL)
		if found := ownBraces.Find(m.Options); found != nil {
			u.refuse(&m.Options, noTemplate, "options", codec.Cut(string(found), 80), advice)
		}
	}
	for i := range a.Tools {
		t := &a.Tools[i]
		u.verbatim(&t.Description, "description", advice, u.Warnf)
		one("url", &t.URL)
		each("command", t.Command)
		each("env", t.Env)
	}
}

// verbatimMachine looks at the text of a machine that is no template. It only warns, since a value may be a
// template for an agent to fill in.
func (u *unit) verbatimMachine(decl *spec.FSM) {
	if s := decl.Schedule; s != nil {
		u.verbatim(&s.Input, "a schedule's input", "put it in the input of a state", u.Warnf)
	}
	for i := range decl.Context {
		f := &decl.Context[i].Value
		u.verbatim(&f.Description, "a field's description", "put it in the label of a requirement", u.Warnf)
		if found := ownBraces.FindString(codec.Text(f.Default)); found != "" {
			u.Warnf(&f.Default, noTemplate, "a default", codec.Cut(found, 80), "assign it in the first state's onEnter")
		}
	}
}
