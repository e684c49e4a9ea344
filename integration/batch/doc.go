// Package batch tests and measures `stagebell batch` as a real process. It has only tests.
package batch
