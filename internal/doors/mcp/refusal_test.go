package mcp

import "testing"

func TestOnlyARequestsOwnIDIsFound(t *testing.T) {
	for message, want := range map[string]string{
		`{"jsonrpc":"2.0","id":7,"method":"m","params":{"id":8,"a":"cut`:        `7`,
		`{"method":"m","params":{"a":"cut"},"jsonrpc":"2.0","id":"a\"b"}`:       `"a\"b"`,
		` { "id" : -1 , "params" : {"a":1,"id":8} , "method" : "m" } ` + "\r\n": `-1`,
		`{"jsonrpc":"2.0","method":"m","id":9007199254740993}`:                  `9007199254740993`,
		`{"jsonrpc":"2.0","method":"m","params":{"a":1,"id":8}}`:                ``,
		`{"jsonrpc":"2.0","id":7,"result":{"a":1,"method":"m"}}`:                ``,
		`[{"jsonrpc":"2.0","id":7,"method":"m"}]`:                               ``,
		``: ``,
	} {
		if got := string(idOf([]byte(message))); got != want {
			t.Errorf("%s: got %s, want %s", message, got, want)
		}
	}
}
