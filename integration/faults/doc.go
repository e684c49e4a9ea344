// Package faults tests the promises of durability on real processes, which it kills, freezes, cuts off,
// starves of disk and gives wrong clocks. It has only tests.
//
// Callers and workers each keep a ledger outside the mesh. After the faults, an audit compares the two
// with what the mesh says of every run.
package faults
