package topology

import "strings"

// SubmitterLabel returns the label of a thread that is a submitter's own, which all others name USER/LABEL.
func SubmitterLabel(thread string) (label string, own bool) {
	user, label, _ := strings.Cut(thread, "/")
	return label, label != "" && (user == "submitter" || strings.HasPrefix(user, "submitter-"))
}
