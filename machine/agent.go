package machine

import (
	"cmp"
	"math"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/stagebell/stagebell/internal/compiled"
	"github.com/stagebell/stagebell/internal/decode"
	"github.com/stagebell/stagebell/internal/expr"
	"github.com/stagebell/stagebell/internal/naming"
	"github.com/stagebell/stagebell/schemas"
)

func (l *loader) declareAgents(f *document, agents []schemas.Agent) {
	for i := range agents {
		if a := &agents[i]; !f.Bad(a) {
			l.declareAgent(f, a, "", 1)
		}
	}
}

// declareAgent declares an entry and those nested in it, and gives each nested one its full name.
func (l *loader) declareAgent(f *document, a *schemas.Agent, prefix string, depth int) string {
	u := &unit{document: f, at: &a.ID, agent: a}
	name := prefix + a.ID
	if depth > schemas.MaxNesting {
		u.Errorf(u.at, "agents are nested deeper than the limit of %d: define this one at the top, and call it by name", schemas.MaxNesting)
		return ""
	}
	// A fault in the parent's name has been reported at the parent.
	if prefix == "" || u.check(u.at, naming.Check("agent id", a.ID)) && naming.CheckCallee("", prefix[:len(prefix)-1]) == nil {
		u.check(u.at, naming.CheckCallee("agent id", name))
	}
	if a.ID == "" {
		name = ""
	}
	l.add(u, name)
	for i := range a.SubAgents {
		sub := &a.SubAgents[i]
		if sub.Name == "" && !f.Bad(sub) {
			f.Alias(&sub.Agent, sub)
			sub.Name = l.declareAgent(f, &sub.Agent, name+".", depth+1)
		}
		if sub.Name != "" {
			u.uses = append(u.uses, use{sub.Name, sub})
		}
	}
	return name
}

// storedAgent is the part of an entry that may cross the mesh.
func storedAgent(name string, a *schemas.Agent) schemas.Agent {
	stored := schemas.Agent{
		ID: name, Type: a.Type, Retry: a.Retry, Timeout: a.Timeout, Limit: a.Limit,
		SubAgents: a.SubAgents, Join: a.Join, Until: a.Until, MaxIterations: a.MaxIterations,
	}
	if ledByModel(a) {
		stored.Budget, stored.OutputSchema = storedBudget(a.Budget), storedSchema(a.OutputSchema)
	} else {
		stored.Tools, stored.Calls = storedTools(a.Tools), a.Calls
	}
	return stored
}

func (l *loader) agent(u *unit) {
	a := u.agent
	u.verbatimAgent(a)
	u.callee.Timeout, u.callee.Concurrency = time.Duration(a.Timeout), a.Limit.Concurrency
	if calls, period := a.Limit.Rate.Split(); calls > 0 {
		u.callee.Interval = time.Duration(float64(period) / calls)
	}
	if tokens, period := a.Limit.Tokens.Split(); tokens > 0 {
		if !strings.Contains(string(a.Limit.Tokens), "/") {
			u.Errorf(&a.Limit.Tokens, "tokens needs a period, as in %s/m", a.Limit.Tokens)
		}
		u.callee.Tokens, u.callee.TokenPeriod = int64(math.Ceil(tokens)), period
	}
	if a.Memory != nil {
		u.callee.Memory = a.Memory.Namespace
	}
	if r := a.Retry; r != nil {
		u.callee.Retry = u.retry(&r.Attempts, r.Backoff, r.MaxBackoff)
	}
	switch {
	case a.Type == schemas.AgentSequential || a.Type == schemas.AgentParallel || a.Type == schemas.AgentLoop:
		u.callee.Machine = u.preset()
	case ledByModel(a):
		u.callee.Machine = l.modelPreset(u)
		if !l.stored {
			u.react(a)
		}
	case l.stored:
	case a.Type == schemas.AgentCommand:
		u.command(a, &a.Command)
		u.environment(a.Env)
	case a.Type == schemas.AgentA2A:
		u.address(a, &a.URL, "http", "https")
		u.headers(&a.Headers)
	case a.Type == schemas.AgentHTTP:
		u.httpAgent(a)
	case a.Type == schemas.AgentNATS:
		u.natsAgent(a)
	case a.Type == schemas.AgentReact:
		u.react(a)
	}
	u.declareTools(a)
	if u.callee.Machine != nil && a.Limit != (schemas.Limit{}) {
		u.Errorf(&a.Limit, "a %s agent runs as a machine, which has no queue to limit: put the limit on the agents that it calls", a.Type)
	}
}

func (u *unit) retry(attempts *int, backoff, maxBackoff *schemas.Duration) *compiled.Retry {
	r := &compiled.Retry{Attempts: max(*attempts, 1), Backoff: time.Second}
	if backoff != nil {
		r.Backoff = time.Duration(*backoff)
	}
	r.MaxBackoff = max(5*time.Minute, r.Backoff)
	if maxBackoff != nil {
		r.MaxBackoff = time.Duration(*maxBackoff)
	}
	if backoff != nil && r.MaxBackoff < r.Backoff {
		u.Warnf(maxBackoff, "the longest wait, %v, is shorter than the first, so backoff is ignored: raise the one or lower the other", r.MaxBackoff)
	}
	if wait := cmp.Or(backoff, maxBackoff); wait != nil && !u.Has(attempts) {
		u.Warnf(wait, "this wait is ignored, since a retry without attempts makes only one: add attempts")
	}
	r.Backoff = min(r.Backoff, r.MaxBackoff)
	return r
}

func (u *unit) command(owner any, command *[]string) {
	if len(*command) == 0 {
		u.need(owner, command, "this needs a command: add command: [program, argument, …]")
	} else if program := &(*command)[0]; strings.TrimSpace(*program) == "" {
		u.Errorf(program, "the program's name is empty")
	}
}

// address checks a key that holds a URL. It never repeats that in a finding, since it may hold a password.
func (u *unit) address(owner any, address *string, schemes ...string) {
	if !u.Has(address) {
		u.need(owner, address, "this needs an address: add url: %s://…", schemes[0])
		return
	}
	text, known := u.expanded(address)
	if parsed, err := url.Parse(text); known && (err != nil || !slices.Contains(schemes, parsed.Scheme) || parsed.Host == "") {
		u.Errorf(address, "this is no address: write %s://HOST/…, with a host and one of the schemes %s", schemes[0], decode.List(schemes))
	}
}

func (u *unit) react(a *schemas.Agent) {
	if m := a.Model; m == nil {
		u.need(a, &a.Model, "a %s agent needs a model: add model: { provider, model }", a.Type)
	} else {
		u.models(a)
	}
	u.tools(a.Tools)
	u.schema(&a.OutputSchema)
	if m := a.Memory; m != nil {
		if u.Has(&m.Namespace) {
			u.check(&m.Namespace, naming.CheckCallee("namespace", m.Namespace))
		}
		if m.Type == "redis" {
			u.address(m, &m.URL, "redis", "rediss")
		} else if u.Has(&m.URL) && !u.Has(&m.Type) && !u.Partial(m) {
			u.Errorf(decode.Key{Of: &m.URL}, "memory is kept in the mesh, which takes no url: add type: redis, or remove it")
		}
	}
	if g := a.Guardrails; g != nil {
		u.guardrails(g.Input)
		u.guardrails(g.Output)
	}
	if a.Budget != nil {
		u.budget(&a.Budget.Budget)
	}
}

func (u *unit) budget(b *schemas.Budget) {
	if u.Has(&b.Cost) && b.Cost == 0 {
		u.Errorf(&b.Cost, "a cost budget must be more than 0: for no limit, leave it out")
	}
}

func (u *unit) guardrails(rules []schemas.Guardrail) {
	x := &expressions{unit: u, env: expr.NewEnv(expr.Declarations{})}
	for i := range rules {
		r := &rules[i]
		if u.count(&r.Deny, &r.Redact, &r.Check) != 1 && !u.Partial(r) {
			u.Errorf(r, "a guardrail is exactly one of deny, redact and check: give each an item of its own")
		}
		for _, pattern := range []*string{&r.Deny, &r.Redact} {
			if _, err := regexp.Compile(*pattern); err != nil {
				u.Errorf(pattern, "%v (the syntax is RE2)", err)
			} else if u.Has(pattern) && *pattern == "" {
				u.Errorf(pattern, "the regular expression is empty, and would match any text")
			}
		}
		x.condition(&r.Check, expr.Text)
	}
}

// speaksJSON reports whether an entry is a program that is given JSON, and so can be given blobs and can suspend.
func speaksJSON(a *schemas.Agent) bool {
	return a.Type == schemas.AgentCommand && (a.Format == "json" || a.Format == "jsonl")
}
