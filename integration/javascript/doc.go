// Package javascript runs the worker in examples/javascript, as real processes, against a real mesh.
// It is the proof that docs/protocol.md is enough for a worker in another language.
//
// The tests need node and `make peertools`.
package javascript
