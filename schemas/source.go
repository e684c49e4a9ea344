package schemas

// Language is the version of the definition language.
const Language = 1

// Source is one machine or agent as the mesh stores it: a definition file of its own, in canonical
// JSON, without prompts, commands, addresses or keys.
type Source struct {
	Name     string `json:"name"`
	Language int    `json:"language"`
	Text     string `json:"text"`
	// Entry is a hash of the part of an agent's entry that stays with its workers. It is optional.
	Entry string `json:"entry,omitempty"`
	// Replace lets an apply change the agent, though it came with a machine that is not in this apply and still calls it.
	Replace bool `json:"replace,omitempty"`
}
