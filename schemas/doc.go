// Package schemas defines what crosses the wire or is stored: definitions, values, run records,
// summons, writes, events and the API's requests. It also holds the rules for names and field types.
//
// What people read or type is JSON; summons, writes and records are MessagePack. Both encodings use
// the names in the json tags. The package imports neither NATS nor CEL.
package schemas

const (
	// Version is the "v" of every message, and of all that is stored but records.
	Version = 1
	// StoreFormat is the version of a store, of a backup and of a [Record].
	StoreFormat = 2
)
