package index

import (
	"bytes"

	"github.com/klauspost/compress/huff0"
	"zombiezen.com/go/sqlite"
)

// The starts of inputs are most of the index, so each is kept Huffman-coded, as a blob, if that is shorter than its text.

// packInput returns text or a blob.
func packInput(coder *huff0.Scratch, text string) any {
	coder.Reuse = huff0.ReusePolicyNone
	packed, _, err := huff0.Compress1X([]byte(text), coder)
	if err != nil { // it would be no shorter
		return text
	}
	return bytes.Clone(packed)
}

// addHolds gives a connection the function holds(input, text), which looks into either form.
func addHolds(conn *sqlite.Conn) error {
	coder, room := new(huff0.Scratch), make([]byte, 0, 4<<10) // lower case may be longer than what was cut
	return conn.CreateFunction("holds", &sqlite.FunctionImpl{NArgs: 2, Deterministic: true, Scalar: func(_ sqlite.Context, args []sqlite.Value) (sqlite.Value, error) {
		isPacked, input := args[0].Type() == sqlite.TypeBlob, args[0].Blob()
		if isPacked {
			table, rest, err := huff0.ReadTable(input, coder)
			if err == nil {
				input, err = table.Decoder().Decompress1X(room, rest)
			}
			if err != nil {
				return sqlite.Value{}, err
			}
		}
		return sqlite.IntegerValue(int64(bytes.Index(input, args[1].Blob()) + 1)), nil
	}})
}
