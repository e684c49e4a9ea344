package schemas

// Applied is one revision of a definition.
type Applied struct {
	Name      string `json:"name"`
	Machine   bool   `json:"machine"` // else it is an agent that workers serve
	Revision  int    `json:"revision"`
	Changed   bool   `json:"changed,omitempty"` // by this request
	Scheduled bool   `json:"scheduled,omitempty"`
	// Source is the packed [Source], less its Entry; get it with no Run.
	Source Ref    `json:"source"`
	Entry  string `json:"entry,omitempty"`
	// Removed means that the name stands for nothing now, and that this was its last revision.
	Removed bool `json:"removed,omitempty"`
	// Time is when the revision was last made the newest.
	Time Time `json:"time,omitempty"`

	// Indexed, in a listing of definitions, names the machine's fields that have index: true.
	Indexed []string `json:"indexed,omitempty"`

	// Kept, in the reply to a start-up, means that a later change stays in the place of what was given.
	Kept bool `json:"kept,omitempty"`

	// These are set in a listing of revisions. Live counts the runs that have not ended.
	Newest bool `json:"newest,omitempty"`
	Paused bool `json:"paused,omitempty"`
	Live   int  `json:"live,omitempty"`

	// These are set by a dry run. Stranded counts the machine's live runs that may yet call an agent which the
	// change leaves without a worker. Unserved names those agents, and StrandedRuns the oldest of the runs.
	Stranded     int      `json:"stranded,omitempty"`
	Unserved     []string `json:"unserved,omitempty"`
	StrandedRuns []string `json:"strandedRuns,omitempty"`
}
