package mcpclient

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"regexp"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/stagebell/stagebell/schemas"
)

// lineReader hands the SDK what a server has sent, with each line rewritten.
type lineReader struct {
	io.Closer
	from    *bufio.Reader
	rewrite func(line []byte) []byte
	pending []byte
	err     error
}

func rewriteLines(from io.ReadCloser, rewrite func(line []byte) []byte) io.ReadCloser {
	return &lineReader{Closer: from, from: bufio.NewReader(from), rewrite: rewrite}
}

func (r *lineReader) Read(p []byte) (int, error) {
	for len(r.pending) == 0 {
		if r.err != nil {
			return 0, r.err
		}
		var line []byte
		line, r.err = r.line()
		r.pending = r.rewrite(line)
	}
	n := copy(p, r.pending)
	r.pending = r.pending[n:]
	return n, nil
}

func (r *lineReader) line() (line []byte, err error) {
	for err = bufio.ErrBufferFull; errors.Is(err, bufio.ErrBufferFull); {
		var part []byte
		part, err = r.from.ReadSlice('\n')
		line = append(line, part...)
		if len(line) > mcp.DefaultMaxEventSize {
			return nil, fmt.Errorf("it sent a line of more than %d MiB", mcp.DefaultMaxEventSize>>20)
		}
	}
	return line, err
}

// maxStrayBraces bounds the places in a line at which a message is looked for.
const maxStrayBraces = 4

// splitStray divides a line of a program's output into what it has logged, and the message that ends it, if any.
// After other text, such as dots with no line break, only a response counts: a request there is a log of ours.
func splitStray(line []byte) (stray, message []byte) {
	line = bytes.TrimSpace(line)
	if isBatch(line) {
		return nil, line
	}
	for at, tries := 0, 0; tries < maxStrayBraces; at, tries = at+1, tries+1 {
		next := bytes.IndexByte(line[at:], '{')
		if next < 0 {
			break
		}
		at += next
		decoded, err := jsonrpc.DecodeMessage(line[at:])
		if _, isResponse := decoded.(*jsonrpc.Response); err == nil && json.Valid(line[at:]) && (at == 0 || isResponse) {
			return line[:at], line[at:]
		}
	}
	return line, nil
}

// isBatch tells a list of messages from a log that quotes some, at which the SDK would hang up.
func isBatch(line []byte) bool {
	var items []json.RawMessage
	if !bytes.HasPrefix(line, []byte("[")) || json.Unmarshal(line, &items) != nil {
		return false
	}
	for _, item := range items {
		if _, err := jsonrpc.DecodeMessage(item); err != nil {
			return false
		}
	}
	return len(items) > 0
}

// The SDK reads every number as a float, which would change a 64-bit id. So long integers pass it as marked strings.
var (
	longDigits     = regexp.MustCompile(`\d{16}`)
	stringOrNumber = regexp.MustCompile(`"(?:[^"\\]|\\.)*"|[\d.eE+-]+`)
	longInteger    = regexp.MustCompile(`^-?\d{16,}$`)
	markedInteger  = regexp.MustCompile(`([^\\]|^)"stagebell/integer (-?\d+)"`)
)

// markIntegers takes any one line of JSON: no string spans two.
func markIntegers(line []byte) []byte {
	if !longDigits.Match(line) {
		return line
	}
	return stringOrNumber.ReplaceAllFunc(line, func(token []byte) []byte {
		if longInteger.Match(token) {
			return fmt.Appendf(nil, `"stagebell/integer %s"`, token)
		}
		return token
	})
}

// exactJSON writes a value that the SDK has read, with its integers as the server sent them.
func exactJSON(value any) string { return markedInteger.ReplaceAllString(schemas.JSON(value), "$1$2") }
