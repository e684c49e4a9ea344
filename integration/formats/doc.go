// Package formats tests that this release finishes what every earlier one has stored, and leaves alone
// what a later one has.
//
// Each sample in testdata is a store that a release wrote, or its backup of that store. Once that release is out, its
// samples must never change. To write those of the present format:
//
//	go test ./integration/formats -run TestWriteStore -write
package formats
