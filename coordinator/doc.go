// Package coordinator runs machines durably on a NATS server.
//
// Coordinators keep nothing that they cannot rebuild. One leads; the others answer queries and stand by. Compare-and-set
// is the only safety, so a leader that is stale does no harm.
//
// # The life of a write
//
// Each name here is a package under internal, and owns its state. The file term.go wires them together.
//
//  1. The door decodes a worker's result, and hands it to the service. Starts and answers come the same way,
//     or from the inbox; ticks come from the timers and the schedules.
//  2. Admission gives it a ticket, or turns it away. Work that the engine makes for itself waits there in lanes.
//  3. Runs posts it to the run's actor, which takes all its waiting mail through one step of the engine.
//  4. The store writes the step's large values, and then its record, expecting the revision that was read. Small values
//     go in the same round or, for a root, in the record's own message.
//  5. The watch delivers that revision to the live table. The actor goes on, as a new task, once it is
//     acknowledged, and waits until it has also been delivered.
//  6. Its effects go out: events to the outbox, and summons and posts for other runs to admission. In its turn, a
//     summon goes to the queues.
//  7. The verdict goes back through the door.
//  8. Within seconds the archiver puts the revision in a segment, the index takes that, and the bucket may be trimmed.
//
// If the leader dies before step 4 ends, the worker sends its result to the next leader. If it dies later, the
// next leader's watch has the run recovered: its effects are worked out again, and each is safe to repeat.
//
// # Locks
//
// No mutex is held over a request to the server, or while a verdict is handed out. Where one is taken under
// another, the order is:
//
//	admission's calls or pacer, then the live table or runs, then admission's keys, then a task group
//
// The queues' bounds come before admission's calls, which are held while a summon is published.
//
// Every other mutex is taken alone. Waits that may be long are semaphores, which end with their context, and
// are taken in this order: the inbox's share, its posting, its window; a machine's costly turn, any costly turn,
// a large one; the catalog's update. For upkeep it is: purge's erasing or expiring, a turn of a trigger's lane, a tree's
// uploads, the archiver's writing, the index's updating, one of its connections.
//
// Actors wait for the watch, so the watch never waits for an actor. An actor never waits for another, but for
// up to a second to learn whether an earlier start has its key.
package coordinator
