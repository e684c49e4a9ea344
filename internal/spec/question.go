package spec

import "strings"

// The fields under which suspended calls ask begin with these.
const (
	ApprovalPrefix = "approval-"
	QuestionPrefix = "question-"
)

// IsQuestion reports whether a name is like that of such a field.
func IsQuestion(field string) bool {
	return strings.HasPrefix(field, ApprovalPrefix) || strings.HasPrefix(field, QuestionPrefix)
}
