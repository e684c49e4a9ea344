// Package formats tests that this release finishes what every earlier one has stored, and leaves alone
// what a later one has.
//
// Each archive in testdata is a store that a release wrote. Once that release is out, its archive must
// never change. To write the one for the present format:
//
//	go test ./integration/formats -run TestWriteStore -write
package formats
