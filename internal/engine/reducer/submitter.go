package reducer

// By returns the start as a submitter's, unless that is empty.
func (m Start) By(submitter string) Start {
	m.Submitter = submitter
	if m.Batch != "" && submitter != "" { // or it could have a share for each run
		m.Batch = "of " + submitter
	}
	return m
}
