package machine

import (
	"regexp"

	"github.com/stagebell/stagebell/internal/decode"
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

// verbatim finds {{ }} that was meant to be expanded, in text that is no template.
func (u *unit) verbatim(at *string, key, advice string) {
	const message = "%s is no template, so %s would stay as it is: %s"
	if found := ownBraces.FindStringIndex(*at); found != nil {
		u.refuse(decode.Within{Of: at, Offset: found[0]}, message, key, schemas.Cut((*at)[found[0]:found[1]], 80), advice)
	} else if found := namedBraces.FindStringIndex(*at); found != nil && !goBraces.MatchString(*at) {
		u.Warnf(decode.Within{Of: at, Offset: found[0]}, message, key, schemas.Cut((*at)[found[0]:found[1]], 80), advice)
	}
}

// verbatimAgent looks at an entry, none of which is a template.
func (u *unit) verbatimAgent(a *schemas.Agent) {
	one := func(key string, at *string) {
		u.verbatim(at, key, "put it in the input of the state that calls the agent")
	}
	each := func(key string, texts []string) {
		for i := range texts {
			one(key, &texts[i])
		}
	}
	one("description", &a.Description)
	one("system_prompt", &a.SystemPrompt)
	one("url", &a.URL)
	each("command", a.Command)
	if m := a.Model; m != nil {
		one("model", &m.Model)
		one("base_url", &m.BaseURL)
	}
	for i := range a.Tools {
		t := &a.Tools[i]
		one("description", &t.Description)
		one("url", &t.URL)
		each("command", t.Command)
		each("env", t.Env)
	}
}

// verbatimMachine looks at the text of a machine that is no template.
func (u *unit) verbatimMachine(spec *schemas.FSM) {
	if s := spec.Schedule; s != nil {
		u.verbatim(&s.Input, "a schedule's input", "put it in the input of a state")
	}
	for i := range spec.Context {
		f := &spec.Context[i].Value
		u.verbatim(&f.Description, "a field's description", "put it in the label of a requirement")
		if found := ownBraces.FindString(schemas.Text(f.Default)); found != "" {
			u.refuse(&f.Default, "a default is no template, so %s would stay as it is: assign it in the first state's onEnter", schemas.Cut(found, 80))
		}
	}
}
