// Package conformance holds only tests. Each runs on a real server and on package inmemory, and checks a
// contract of package bus or kvcontext, so that the simulator stands on what JetStream really does.
package conformance
