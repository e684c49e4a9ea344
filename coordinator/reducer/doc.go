// Package reducer is the pure core of a coordinator: a machine, a record and messages go in, and the
// next record comes out. It has no clock, no randomness and no I/O. Time arrives with each message,
// and values held by reference, which never change, are read through a function that the caller gives.
//
// A caller goes round three steps:
//
//	revision := reducer.Open(env, record)
//	refusal := revision.Apply(now, message) // any number of times
//	changes, err := revision.Close()
//
// It stores changes.Values, then commits changes.Record, and only then replies to the messages and
// carries out [EffectsOf] the record. Effects are a function of the committed record alone, and each
// is safe to repeat, so recovery is to work them out again.
//
// Everything that a run asks of others is a call: a state's work, an agent's turn, a hook, a condition
// and a compensation differ only in what is done with the result.
package reducer
