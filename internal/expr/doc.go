// Package expr compiles and evaluates CEL expressions and {{ }} templates.
//
// An expression is parsed by cel-go, resolved against one machine's fields and states (resolve.go),
// type-checked by cel-go, and turned into closures (plan.go). Resolving replaces each read, such as
// context.amount, with a variable that is named for its type, so all machines share one CEL environment.
// The checked tree is traced for what its types leave out (origin.go): which numbers come from JSON, and so
// divide exactly (numbers.go), and which members a schema allows.
//
// The closures call CEL's own functions, but take the place of its interpreter, which cannot bound work
// in linear time, walks maps in Go's random order, and lets || and && swallow a [Scope]'s errors. Each
// operation pays before it runs (cost.go), so an expression fails at the same point on every host.
package expr
