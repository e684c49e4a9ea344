package schemas

import (
	"github.com/stagebell/stagebell/internal/codec"
	"github.com/stagebell/stagebell/internal/naming"
)

// Limits. Past one, the answer is a refusal that names it.
const (
	MaxDefinitionBytes = 4 << 20
	MaxStates          = 10_000
	MaxNesting         = 32 // of agents in a definition, and of child runs
	MaxValueBytes      = 64 << 20
	MaxValueDepth      = codec.MaxDepth
	MaxValueItems      = codec.MaxItems // in the lists and maps of a value that comes from outside, at any depth
	MaxBlobBytes       = 4 << 30
	MaxStepBytes       = 1 << 30 // of the values that one step makes; less in a coordinator with little memory
	MaxOpenRuns        = 100_000 // in one tree
	MaxItems           = 100_000
	MaxConcurrency     = 1_000
	MaxNeeds           = 100       // of one suspension
	MaxSuspensions     = 10_000    // of one call
	MaxQuestionBytes   = 256 << 10 // of a question or an approval, with its arguments and its schema
	MaxIndexed         = 8         // fields of one machine
	MaxIndexedBytes    = 256       // of a field or an input, which is all that a search sees
	MaxNameLength      = naming.MaxLength
	MaxErrorBytes      = 8 << 10 // a longer error message loses its middle
)

const (
	// PartBytes is the size of every part but the last of a value held by reference.
	PartBytes = 512 << 10
	// MaxMessageBytes bounds a summon, a write, a record and an API message. It leaves room for
	// headers within the 1 MiB that a NATS server allows by default.
	MaxMessageBytes = 1000 << 10
)
