package spec

// ToolAgent is the type of a tool that is another agent, or a machine.
const ToolAgent = "agent"
