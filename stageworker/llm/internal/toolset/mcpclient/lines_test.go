package mcpclient

import (
	"bytes"
	"encoding/json"
	"fmt"
	"strings"
	"testing"
)

// A server's line is divided with nothing lost, and its message stays JSON when its integers are marked.
func FuzzLine(f *testing.F) {
	for _, line := range []string{`...{"jsonrpc":"2.0","id":1,"result":{"n":[-12345678901234567890,1.2345678901234567e5,"\"12345678901234567"]}}`, `[{"jsonrpc"}]`, "a {log} line"} {
		f.Add([]byte(line))
	}
	f.Fuzz(func(t *testing.T, line []byte) {
		stray, message := splitStray(line)
		if string(stray)+string(message) != string(bytes.TrimSpace(line)) || message != nil && !json.Valid(markIntegers(message)) {
			t.Fatalf("%q is divided into %q and %q", line, stray, message)
		}
	})
}

// An integer passes a reader of floats unchanged, whatever text is beside it.
func FuzzIntegers(f *testing.F) {
	f.Add(int64(1<<53+1), `\"12345678901234567" \`)
	f.Fuzz(func(t *testing.T, n int64, text string) {
		if strings.Contains(text, "stagebell/integer") {
			t.Skip("it is the mark itself")
		}
		sent := fmt.Sprintf("[%d,%d,%s,%d]", n, n, exactJSON(strings.ToValidUTF8(text, "")), n)
		var read any
		if err := json.Unmarshal(markIntegers([]byte(sent)), &read); err != nil || exactJSON(read) != sent {
			t.Fatalf("%s is read as %s: %v", sent, exactJSON(read), err)
		}
	})
}

func TestOnlyAListOfMessagesIsABatch(t *testing.T) {
	for line, want := range map[string]bool{
		`[{"jsonrpc":"2.0","id":1,"result":{}}, {"jsonrpc":"2.0","method":"m"}]`: true,
		`[{"level":"debug","sent":{"jsonrpc":"2.0","id":1}}]`:                    false,
		`[{"jsonrpc": "2.0", "id": None}]`:                                       false,
		`[]`:                                                                     false,
	} {
		if _, message := splitStray([]byte(line)); want != (message != nil) {
			t.Errorf("%s gives the message %s", line, message)
		}
	}
}
