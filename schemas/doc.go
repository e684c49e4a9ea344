// Package schemas holds what programs that use a mesh see: runs, events, errors, summons with their values, and the
// entries of agents. Beside it lie the JSON Schemas of definitions, of tests and of the messages on the wire.
//
// What people read or type is JSON; summons and writes are MessagePack. Both encodings use the names
// in the json tags. The package imports neither NATS nor CEL.
package schemas

import "github.com/stagebell/stagebell/internal/codec"

// Version is the "v" of every message, and of all that is stored but records.
const Version = 1

func init() { codec.Quicken(Ref{}, Log{}, Event{}, Summon{}) }
