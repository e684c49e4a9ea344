// Package planted shows that the simulator and the conformance suite can fail. Its one test plants bugs in turn,
// through an overlay that leaves the checkout alone, and runs those tests as they run by default. `make planted` runs it.
package planted
