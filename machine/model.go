package machine

import (
	"encoding/json"
	"fmt"

	"github.com/stagebell/stagebell/internal/codec"
	"github.com/stagebell/stagebell/internal/decode"
	"github.com/stagebell/stagebell/schemas"
)

// modelsOf returns an entry's own model, and then its fallbacks.
func modelsOf(a *schemas.Agent) (models []*schemas.Model) {
	if a == nil || a.Model == nil {
		return nil
	}
	models = append(models, a.Model)
	for i := range a.Model.Fallback {
		models = append(models, &a.Model.Fallback[i])
	}
	return models
}

func (u *unit) models(a *schemas.Agent) {
	for i, m := range modelsOf(a) {
		if u.Bad(m) {
			continue
		}
		u.model(m)
		u.options(a, m)
		if i > 0 && u.Has(&m.Fallback) {
			u.Errorf(decode.Key{Of: &m.Fallback}, "a fallback has none of its own: list them all, in order, under the first model")
		}
		if i > 0 && a.Model.Price != nil && m.Price == nil && !u.Damaged(m) {
			u.Warnf(m, "this fallback has no price, so what it spends would count as free: give it price: { input, output }")
		}
	}
}

// unpricedModel names the first of an agent's models that has no price, if there is one.
func (u *unit) unpricedModel() string {
	for i, m := range modelsOf(u.agent) {
		switch {
		case m.Price != nil || u.Damaged(&u.agent.Model):
		case i == 0:
			return fmt.Sprintf("the model of agent %q", u.callee.Name)
		default:
			return fmt.Sprintf("fallback %d of agent %q", i, u.callee.Name)
		}
	}
	return ""
}

func (u *unit) model(m *schemas.Model) {
	switch {
	case u.Has(&m.Model) && codec.Blank(m.Model):
		u.Errorf(&m.Model, "the model's name is empty")
	case u.Has(&m.Model):
		u.variables(&m.Model)
	case u.Has(&m.BaseURL) || u.Has(&m.Price): // the default changes with releases, and is the vendor's
		u.need(m, &m.Model, "a model that has a base_url or a price needs its name: add model: NAME")
	}
	if u.Has(&m.BaseURL) {
		u.address(m, &m.BaseURL, "http", "https")
	}
	if u.Has(&m.APIKeyEnv) && !variableName.MatchString(m.APIKeyEnv) {
		u.Errorf(&m.APIKeyEnv, "api_key_env takes the name of an environment variable, such as MY_API_KEY, and not its value")
	}
	if m.API != "" && m.Provider == "anthropic" {
		u.Errorf(decode.Key{Of: &m.API}, "api chooses between OpenAI's APIs, and Anthropic has only one: remove it")
	}
}

// options finds the keys that would take the conversation, its tools or its answer out of the agent's hands.
func (u *unit) options(a *schemas.Agent, m *schemas.Model) {
	var options map[string]any
	if m.Options != nil && json.Unmarshal(m.Options, &options) != nil {
		u.Errorf(&m.Options, "options takes a mapping of the request's keys, such as { top_p: 0.9 }")
	}
	has := func(key string) bool {
		_, given := options[key]
		return given
	}
	// within gives what an option that is a mapping has for a key, and any other as it is.
	within := func(option, key string) any {
		if keys, isMapping := options[option].(map[string]any); isMapping {
			return keys[key]
		}
		return options[option]
	}
	for _, key := range []string{
		"model", "messages", "input", "system", "instructions", "stream", "n",
		"previous_response_id", "conversation", "background", "functions", "function_call",
	} {
		if has(key) {
			u.Errorf(&m.Options, "the request's %s is the agent's to set: remove it from options", key)
		}
	}
	if _, isList := options["tools"].([]any); has("tools") && !isList {
		u.Errorf(&m.Options, "tools in options would take the place of the agent's: give a list, which is added to them")
	}
	if choice := within("tool_choice", "type"); choice != nil && choice != "auto" && choice != "allowed_tools" {
		u.Warnf(&m.Options, "tool_choice holds for every request, so the model could either never answer or never call a tool: remove it from options")
	}
	if options["truncation"] == "auto" {
		u.Warnf(&m.Options, "with truncation: auto the provider drops the start of a long conversation, task and all, and says nothing: remove it from options")
	}
	if a.OutputSchema != nil && (options["response_format"] != nil || within("text", "format") != nil || within("output_config", "format") != nil) {
		u.Errorf(&m.Options, "output_schema sets the format of the reply: remove the one in options")
	}
}
