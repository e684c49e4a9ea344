// Package schemas defines what crosses the wire or is stored: definitions, values, run records,
// summons, writes, events and the API's requests. It also holds the rules for names and field types.
//
// What people read or type is JSON; summons, writes and records are MessagePack. Both encodings use
// the names in the json tags. The package imports neither NATS nor CEL.
package schemas

// Version is the version of every stored and transmitted format that has a "v" field.
const Version = 1
