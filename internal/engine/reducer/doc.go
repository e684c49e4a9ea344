// Package reducer is the pure core of the engine: a record and messages go in, and the next record comes
// out. It has no clock, no randomness and no I/O. Time arrives with each message. Definitions, and values
// held by reference, never change, and are read through an [Env].
//
// Effects are a function of the committed record alone, and each is safe to repeat, so recovery is to work
// them out again.
//
// Everything that a run asks of others is a call: a state's work, an agent's turn, a hook, a condition
// and a compensation differ only in what is done with the result.
package reducer
