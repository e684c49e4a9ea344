// Package bench times each feature through each interface, on a real `stagebell serve` with default
// settings and workers over TCP. Run it with `make bench`: each benchmark is one pass that reports its own
// figures, and a ratio compares two things that were measured side by side in that pass.
package bench
