package machine

import (
	"maps"
	"slices"
	"strings"

	"github.com/stagebell/stagebell/internal/decode"
	"github.com/stagebell/stagebell/internal/spec"
	"github.com/stagebell/stagebell/internal/topology"
	"github.com/stagebell/stagebell/schemas"
	"github.com/stagebell/stagebell/subjects"
)

func (u *unit) httpAgent(a *schemas.Agent) {
	u.headers(&a.Headers)
	if !u.Has(&a.URL) {
		u.need(a, &a.URL, "this needs an address: add url: https://…")
		return
	}
	if !u.variables(&a.URL) {
		return
	}
	u.bareVariable(&a.URL)
	t, err := spec.SplitURL(strings.TrimSpace(a.URL))
	if !u.check(&a.URL, err) {
		return
	}
	// Where a variable may give the host, that is for the worker to judge, and all the text is checked as a path.
	if before, _, found := strings.Cut(t.Texts[0], "${"); found && strings.Count(before, "/") < len("///") {
		t.Texts[0] = "http://host/" + t.Texts[0]
	}
	for i, text := range t.Texts {
		t.Texts[i] = withStandIns(text)
	}
	_, err = t.Settle()
	u.check(&a.URL, err)
}

// urlKeys compares an input that is a mapping with the url of the http agent that it is for.
func (c *compiler) urlKeys(callee string, input *spec.Input) {
	keys, isMapping := (*input).(map[string]any)
	u := c.loader.byName[callee]
	if !isMapping || u == nil || u.agent == nil || u.agent.Type != schemas.AgentHTTP || c.Damaged(input) {
		return
	}
	t, _ := spec.SplitURL(u.agent.URL) // its entry has the finding
	for _, name := range t.Names {
		if _, given := keys[name]; !given {
			c.Warnf(input, "the url of %s has {%s}, so every call would fail: add that key to this input", callee, name)
		}
	}
}

func (u *unit) natsAgent(a *schemas.Agent) {
	u.headers(&a.Headers)
	if !u.Has(&a.Subject) {
		u.need(a, &a.Subject, "this needs a subject: add one, such as subject: inventory.reserve")
	} else if subject, ok := u.setting(&a.Subject, "a subject"); ok {
		u.check(&a.Subject, topology.CheckAppSubject(subjects.Default, subject))
	}
}

func (u *unit) headers(at *map[string]string) {
	seen := map[string]string{}
	for _, name := range slices.Sorted(maps.Keys(*at)) {
		value := new((*at)[name])
		u.Alias(value, decode.Member{Of: at, Name: name})
		if !u.check(decode.Key{Of: value}, spec.CheckHeaderName(name)) {
			continue
		}
		if other, twice := seen[strings.ToLower(name)]; twice {
			u.Errorf(decode.Key{Of: value}, "%s and %s are the same header: remove one", other, name)
		}
		seen[strings.ToLower(name)] = name
		u.verbatim(value, "a header", "put it in the input of the state that calls the agent", u.refuse)
		if text, ok := u.setting(value, "a header"); ok {
			_, err := spec.HeaderValue(name, text)
			u.check(value, err)
		}
	}
}
