package schemas

// Applied is one revision of a definition.
type Applied struct {
	Name      string `json:"name"`
	Machine   bool   `json:"machine"` // else it is an agent that workers serve
	Revision  int    `json:"revision"`
	Changed   bool   `json:"changed,omitempty"` // by this request
	Scheduled bool   `json:"scheduled,omitempty"`
	// Source is the packed [Source]; get it with no Run.
	Source Ref `json:"source"`
}
