// Package integration tests Stagebell as its users run it: as separate processes, over TCP, on real stores.
package integration
