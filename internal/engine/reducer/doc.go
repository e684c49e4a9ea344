// Package reducer is the pure core of the engine: a record and messages go in, and the next record comes
// out. It has no clock, no randomness and no I/O. Time arrives with each message. Definitions, and values
// held by reference, never change, and are read through an [Env].
//
// Effects are a function of the committed record alone, and each is safe to repeat, so recovery is to work
// them out again.
//
// Everything that a run asks of others is a call: a state's work, an agent's turn, a hook, a condition
// and a compensation differ only in what is done with the result.
//
// Begin with [Fold.Apply] in fold.go, and then advance.go. Each [Message] has its apply beside it. The files, by subject:
//
//   - a visit: advance, actions, route, clock, work, fanout, turn, ending
//   - a call: call, identity, attempt, stop, worker, result, child, budget, failures
//   - a suspended call, and its tools: suspend, question, needed, hidden, attach
//   - starts and answers: start, answer, pass, basis, inbox, requests
//   - values: offer, context, unseen, store, scope, indexed, private
//   - undoing: cancel, saga, hold
//   - repairs: retry, halt, rewind, derive, asked, fork, migrate, migrate_steps
//   - concurrency keys and pauses: place
//   - what is read from a record: effects, summon, events, view, waits, inspect
package reducer
