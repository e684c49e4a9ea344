package coordinator

import (
	"fmt"
	"strings"

	"github.com/stagebell/stagebell/schemas"
	"github.com/stagebell/stagebell/subjects"
)

// The server decides who may publish where. This file has what it cannot see from a subject.

// mayReplyTo refuses reply subjects by which a caller could borrow the coordinator's rights.
func (c *Coordinator) mayReplyTo(subject string) bool {
	return subject != "" && !subjects.Reserved(subject)
}

// sees reports whether a run is the caller's business.
func (r *call) sees(record *schemas.Record) bool {
	return r.submitter == "" || record != nil && record.Submitter == r.submitter
}

// checkCallersUpload keeps callers out of journals. Their ids can be worked out, and a worker resumes
// from whatever it finds in one.
func checkCallersUpload(id string) error {
	if strings.HasPrefix(id, schemas.JournalPrefix) {
		return fmt.Errorf("only a call's worker may store a value whose id begins with %s", schemas.JournalPrefix)
	}
	return nil
}
