package stored

import "hash/crc32"

// Names is a set of names, as a Bloom filter: it may seem to have one that it lacks, but never the reverse.
// The zero value is a set of which nothing is known.
type Names uint32

// NoNames is the empty set.
const NoNames Names = 1

// With adds a name.
func (n Names) With(name string) Names {
	const bits = 31 // above that of NoNames
	sum := crc32.ChecksumIEEE([]byte(name))
	return n | 2<<(sum%bits) | 2<<(sum/bits%bits)
}

// Lacks reports whether the set surely does not have a name.
func (n Names) Lacks(name string) bool { return n != 0 && n.With(name) != n }
