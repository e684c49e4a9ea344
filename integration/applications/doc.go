// Package applications tests the whole applications in examples on real processes: their demos, their size, and
// that each effect happens once though every process is killed.
package applications
