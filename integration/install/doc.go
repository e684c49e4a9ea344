// Package install tries the last commit as a stranger gets it: as an archive, through `go install`, and as a
// dependency. It has only tests. They compile everything anew, so they run only under `make install-test`.
package install
