// Package limits tests the stagebell program against input that is too large, too costly, too much at
// once, or meant for the terminal. It reads peak memory as Linux reports it.
package limits
