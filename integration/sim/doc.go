// Package sim is a deterministic simulator. One seed fixes a set of generated machines and a schedule:
// what workers, people and operators do, which messages are late, repeated or lost, who crashes, and
// how the clock moves.
//
// The reducer, the lease table and the test of which runs a new leader recovers are the real ones. The
// leader around them (leader.go, requests.go), the queue and the workers (worker.go) are models of the
// coordinator, JetStream and docs/protocol.md. The ledger (ledger.go, calls.go, saga.go) judges each
// commit by what was really sent, and by the charts that the definitions were printed from. It never
// sees a compiled machine.
//
//	go test ./integration/sim                                 a quick set
//	go test ./integration/sim -v -timeout 0 -schedules 1000000  a soak, on all cores
//	go test ./integration/sim -v -seed 4711                   one schedule, with its trace
package sim
