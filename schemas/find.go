package schemas

// Summary is one line of a listing. The reply to a command has only its first five members.
type Summary struct {
	ID      string `json:"id"`
	Machine string `json:"machine"`
	Status  Status `json:"status"`
	State   string `json:"state"`
	Started Time   `json:"started"`

	Held     bool   `json:"held,omitempty"` // of a root
	Thread   string `json:"thread,omitempty"`
	Revision int    `json:"revision,omitempty"`
	Ended    Time   `json:"ended,omitempty"`
	Error    *Error `json:"error,omitempty"`
	Usage    Usage  `json:"usage,omitzero"` // with that of the children
	Parent   string `json:"parent,omitempty"`
	Root     string `json:"root,omitempty"` // of a child
	// Waiting has the fields that people and other systems may give the run itself now.
	Waiting []Waiting `json:"waiting,omitempty"`
	// Indexed has the present fields that are declared with index: true.
	Indexed Fields `json:"indexed,omitempty"`

	// Input and Output are whole in a listing that asks for texts, and Omitted names those of the two that are blobs or
	// too long for it. One that asks only for details has the first 256 bytes of Input.
	Input   string   `json:"input,omitempty"`
	Output  *string  `json:"output,omitempty"`
	Omitted []string `json:"omitted,omitempty"`

	// The rest is only in a listing that asks for details.

	// Delay is what holds the run back, or else one of its newest descendants. If that is a call, it is one to Agent.
	Delay Delay  `json:"delay,omitempty"`
	Agent string `json:"agent,omitempty"`
	// AsOf is the moment of the listing, for [Filter.AsOf].
	AsOf uint64 `json:"asOf,omitempty"`
}

// Filter picks runs. Each member that is set narrows it.
type Filter struct {
	Machine string `json:"machine,omitempty"`
	Status  Status `json:"status,omitempty"`
	State   string `json:"state,omitempty"`
	Thread  string `json:"thread,omitempty"`
	// The run started at or after Since, and before Until.
	Since Time `json:"since,omitempty"`
	Until Time `json:"until,omitempty"`
	// Where gives indexed fields' present values, as text that is read by the field's type.
	Where map[string]string `json:"where,omitempty"`
	// Error is text in the run's error, and Search in its id or the start of its input. Case does not count.
	Error  string `json:"error,omitempty"`
	Search string `json:"search,omitempty"`

	Live          bool `json:"live,omitempty"`          // it has not ended, or is held
	Held          bool `json:"held,omitempty"`          // it is a root that has failed, and is held
	Asking        bool `json:"asking,omitempty"`        // a person may answer it now
	Uncompensated bool `json:"uncompensated,omitempty"` // an undo has failed
	Roots         bool `json:"roots,omitempty"`         // it has no parent

	// AsOf, in a listing, leaves out the runs that have come to pass the rest only since that [Summary.AsOf].
	AsOf uint64 `json:"asOf,omitempty"`
}

// What usage can be added up by, besides an indexed field.
const (
	ByMachine = "machine"
	ByAgent   = "agent"
	ByDay     = "day"
)

// Total is what some runs have used, each without its children. Runs that lack the field have the empty key.
type Total struct {
	Key   string `json:"key"`
	Runs  int    `json:"runs"`
	Usage Usage  `json:"usage"`
	// Failed counts those of the runs that have failed, but only in the totals of a period.
	Failed int `json:"failed,omitempty"`
}

// Count is how many runs stand, or have ended, in one state with one status.
type Count struct {
	Machine string `json:"machine"`
	State   string `json:"state"`
	Status  Status `json:"status"`
	Asking  bool   `json:"asking,omitempty"` // a person may answer these now
	Runs    int    `json:"runs"`
	// Entered is the mean of the times at which runs that have not ended came to the state. It is 0 if the filter has
	// a time, a thread, a field or a text.
	Entered Time `json:"entered,omitempty"`
}

// RecentRequest asks for the last of a run's events, oldest first. The reply has fewer than Limit if
// no more fit in a message.
type RecentRequest struct {
	Run    string `json:"run"`
	Before int    `json:"before,omitempty"` // the Seq of an event; 0 is after the newest
	Limit  int    `json:"limit,omitempty"`
}
