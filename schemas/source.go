package schemas

// Language is the version of the definition language.
const Language = 1

// Source is one machine or agent as the mesh stores it: a definition file of its own, in canonical
// JSON, without prompts, commands, addresses or keys.
type Source struct {
	Name     string `json:"name"`
	Language int    `json:"language"`
	Text     string `json:"text"`
}
