package spec

// Input is what a call is sent: a template, as a string, or a mapping or list with templates at any depth, which
// is sent as JSON.
type Input any
