package spec

import (
	"strings"
)

const (
	// ToolAgent is the type of a tool that is another agent, or a machine.
	ToolAgent = "agent"
	// ToolInput is the argument of such a tool that stands for its callee's input.
	ToolInput = "input"
	// ToolSeparator stands between the name of an MCP server's entry and that of its tool.
	ToolSeparator = "__"
)

// The fields under which suspended calls ask begin with these.
const (
	ApprovalPrefix = "approval-"
	QuestionPrefix = "question-"
)

// IsQuestion reports whether a field's name has [ApprovalPrefix] or [QuestionPrefix].
func IsQuestion(field string) bool {
	return strings.HasPrefix(field, ApprovalPrefix) || strings.HasPrefix(field, QuestionPrefix)
}
