package index

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/klauspost/compress/zstd"
	"zombiezen.com/go/sqlite"

	"github.com/stagebell/stagebell/internal/codec"
)

// The starts of inputs are most of the index, and alone each is too short to compress. So a row has a pack of them.
const packInputs = 64

type input struct {
	_msgpack struct{} `msgpack:",as_array"` //nolint:unused // it is read by reflection

	Born uint64
	Text string
}

// inputChanges are one batch's. What it adds was born after all that the index has.
type inputChanges struct {
	added   []input
	removed []uint64
}

var unpacker, _ = zstd.NewReader(nil) // it fails only for a bad option

func (b *batch) storeInputs() {
	added, removed := b.inputs.added, b.inputs.removed
	packer, _ := zstd.NewWriter(nil, zstd.WithEncoderLevel(zstd.SpeedFastest), zstd.WithEncoderConcurrency(1), // as above
		zstd.WithWindowSize(32<<10), zstd.WithAllLitEntropyCompression(true), zstd.WithLowerEncoderMem(true))
	slices.SortFunc(added, func(a, b input) int { return cmp.Compare(a.Born, b.Born) })
	for pack := range slices.Chunk(added, packInputs) {
		b.storePack(packer, pack[0].Born, pack)
	}
	slices.Sort(removed)
	for len(removed) > 0 {
		first := b.packOf(removed[len(removed)-1])
		from, _ := slices.BinarySearch(removed, first)
		b.storePack(packer, first, slices.DeleteFunc(b.pack(first), func(in input) bool {
			_, gone := slices.BinarySearch(removed[from:], in.Born)
			return gone
		}))
		removed = removed[:from]
	}
}

func (d *db) storePack(packer *zstd.Encoder, first uint64, pack []input) {
	if len(pack) == 0 {
		d.run("delete from inputs where first = ?", first)
	} else {
		d.run("insert or replace into inputs values (?, ?)", first, packer.EncodeAll(codec.Pack(pack), nil))
	}
}

func (d *db) pack(first uint64) (pack []input) {
	d.each("select packed from inputs where first = ?", func(row *sqlite.Stmt) {
		data, err := unpacker.DecodeAll(bytesAt(row, 0), nil)
		d.fail(cmp.Or(err, codec.Unpack(data, &pack)))
	}, first)
	return pack
}

// Inputs returns the start of each run's input.
func (x *Index) Inputs(ctx context.Context, runs []*Run) ([]string, error) {
	texts, packs := make([]string, len(runs)), map[uint64][]input{}
	return texts, x.search(ctx, func(db *db) {
		for i, r := range runs {
			first := db.packOf(r.born)
			if packs[first] == nil {
				packs[first] = db.pack(first)
			}
			if at := slices.IndexFunc(packs[first], func(in input) bool { return in.Born == r.born }); at >= 0 {
				texts[i] = packs[first][at].Text
			}
		}
	})
}

// packOf names the only pack that can have a run's input.
func (d *db) packOf(born uint64) (first uint64) {
	return uint64(d.number("select first from inputs where first <= ? order by first desc limit 1", born))
}

// inputHolds is a condition on a run, whose argument is some text.
const inputHolds = "(select holds(first, runs.born, ?) from inputs where first <= runs.born order by first desc limit 1)"

// addHolds gives a connection the function of [inputHolds]. A statement looks into each pack once, since it comes
// to runs in about the order of their births.
func addHolds(conn *sqlite.Conn) error {
	const remembered = 1024
	return conn.CreateFunction("holds", &sqlite.FunctionImpl{NArgs: 3, Scalar: func(call sqlite.Context, args []sqlite.Value) (sqlite.Value, error) {
		found, _ := call.AuxData(2).(map[uint64][]uint64)
		if found == nil {
			found = map[uint64][]uint64{}
			call.SetAuxData(2, found)
		} else if len(found) > remembered {
			clear(found)
		}
		first, d := uint64(args[0].Int64()), db{conn: conn}
		holding, known := found[first]
		if !known {
			text := args[2].Text()
			for _, in := range d.pack(first) {
				if strings.Contains(caseless(in.Text), text) {
					holding = append(holding, in.Born)
				}
			}
			found[first] = holding
		}
		return sqlite.IntegerValue(int64(slices.Index(holding, uint64(args[1].Int64())) + 1)), d.err
	}})
}
