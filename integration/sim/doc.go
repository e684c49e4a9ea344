// Package sim runs real coordinators and real workers on a faulty server in memory, in a time that passes only
// when all of them wait. A seed fixes a set of generated machines and a schedule: what people and operators do,
// which messages and writes are late, repeated or lost, who crashes or freezes, and how the clock moves.
//
// The ledger (ledger.go, calls.go, position.go, saga.go) judges each revision as the bucket stores it: by what
// was really sent, and by the charts that the definitions were printed from. It needs no earlier revision to be
// kept, and takes one that is written again with no events.
//
// All else is a [feature], with a file of its own and a line in features.go. A feature makes things happen, hears
// what the network and the ledger see, and says what the mesh still owes. Features and the ledger run in one
// goroutine, and need no lock.
//
// A schedule that has made a backup ends by restoring it into a second mesh, the [heir].
//
// Triggers have schedules of their own, on fixed machines and with the same faults: see [shop].
//
//	go test ./integration/sim                               a quick set
//	go test ./integration/sim -v -from 5000 -schedules 999  other schedules, with what they reached
//	go test ./integration/sim -v -seed 4711                 one schedule, with its trace
//
// Go orders maps, selects and equal timers by a chance of its own, so a seed does not always take the same course.
// A failure therefore prints the trace of the very schedule that failed. With -seed, add -count to try it often.
package sim
