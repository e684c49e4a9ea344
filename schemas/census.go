package schemas

import "fmt"

// Count is how many runs stand, or have ended, in one state with one status.
type Count struct {
	Machine string `json:"machine"`
	State   string `json:"state"`
	Status  Status `json:"status"`
	Asking  bool   `json:"asking,omitempty"` // a person may answer these now
	Runs    int    `json:"runs"`
}

// Cursor is that of the page of a listing that follows this run.
func (s Summary) Cursor() string { return fmt.Sprintf("%d.%s", s.Started, s.ID) }

// RecentRequest asks for the last of a run's events, oldest first. The reply has fewer than Limit if
// no more fit in a message.
type RecentRequest struct {
	Run    string `json:"run"`
	Before int    `json:"before,omitempty"` // the Seq of an event; 0 is after the newest
	Limit  int    `json:"limit,omitempty"`
}
