package stored

import (
	"bytes"
	"slices"

	"github.com/vmihailenco/msgpack/v5"
	"github.com/vmihailenco/msgpack/v5/msgpcode"
)

// A root's revision carries the small values that its step has made, so that one message, and one sync, stores them all.
// Its data is then a MessagePack list of each value's id and bytes, and last the record. Without any, it is the record.
// In the archive, and once the bucket has been trimmed past the revision, each value has a key of its own.

// Carried is one such value. It has one part.
type Carried struct {
	ID   string
	Data []byte
}

// Carry returns the data of a revision.
func Carry(record []byte, values []Carried) []byte {
	if len(values) == 0 {
		return record
	}
	const headBytes = 5
	size := headBytes + len(record)
	for _, v := range values {
		size += 2*headBytes + len(v.ID) + len(v.Data)
	}
	data := bytes.NewBuffer(make([]byte, 0, size))
	e := msgpack.GetEncoder()
	defer msgpack.PutEncoder(e)
	e.Reset(data)
	_ = e.EncodeArrayLen(2*len(values) + 1) // a buffer takes anything
	for _, v := range values {
		_, _ = e.EncodeString(v.ID), e.EncodeBytes(v.Data)
	}
	return append(data.Bytes(), record...)
}

// Unload is the inverse of [Carry], and copies no value. What is not such a list is all taken for the record.
func Unload(data []byte) (record []byte, values []Carried) {
	if len(data) == 0 || !msgpcode.IsFixedArray(data[0]) && data[0] != msgpcode.Array16 {
		return data, nil
	}
	rest := bytes.NewBuffer(data)
	d := msgpack.GetDecoder()
	defer msgpack.PutDecoder(d)
	d.Reset(rest)
	n, err := d.DecodeArrayLen()
	next := func() []byte {
		size, failure := d.DecodeBytesLen()
		if failure != nil || size < 0 || size > rest.Len() {
			n = 0
			return nil
		}
		return slices.Clip(rest.Next(size))
	}
	for ; err == nil && n > 1; n -= 2 {
		values = append(values, Carried{ID: string(next()), Data: next()})
	}
	if n != 1 {
		return data, nil
	}
	return rest.Bytes(), values
}

// Unloaded returns the entry of a revision without the values that it carries, and then one for each of those.
func (e Entry) Unloaded(into []Entry) []Entry {
	if !e.IsRecord() {
		return append(into, e)
	}
	record, values := Unload(e.Data)
	e.Data = record
	into = append(into, e)
	if values != nil {
		head, _ := ParseHead(e.Head)
		for _, v := range values {
			into = append(into, Entry{Seq: e.Seq, Key: Tree{Root: e.Key, Life: head.Life}.PartKey(v.ID, 0), Data: v.Data})
		}
	}
	return into
}
