package spec

const (
	// ToolAgent is the type of a tool that is another agent, or a machine.
	ToolAgent = "agent"
	// ToolInput is the argument of such a tool that stands for its callee's input.
	ToolInput = "input"
	// ToolSeparator stands between the name of an MCP server's entry and that of its tool.
	ToolSeparator = "__"
)
