//go:build unix

package mcpclient

import (
	"bufio"
	"encoding/json"
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"
)

// serveByHand is a server that was written without an SDK, and has the one tool "t".
func serveByHand(manner string) {
	for lines := bufio.NewScanner(os.Stdin); lines.Scan(); {
		var request struct {
			ID     json.RawMessage
			Method string
		}
		if json.Unmarshal(lines.Bytes(), &request) != nil || request.ID == nil {
			continue
		}
		reply := func(key, value string) {
			if manner == "logs" {
				fmt.Printf("Listening.\n\n{\"level\":\"info\",\"id\":%s}\n[{\"a\":1}]\n{\n42\ngot %s\n\xff{...", request.ID, lines.Text())
			}
			fmt.Printf("{\"jsonrpc\":\"2.0\",\"id\":%s,%q:%s} \r\n", request.ID, key, value)
		}
		switch method := request.Method; {
		case method == "server/discover" && manner == "is new":
			reply("result", `{"supportedVersions":["2026-07-28"],"capabilities":{"tools":{}}}`)
		case method == "initialize" && manner == "is new":
			reply("error", `{"code":-32601,"message":"no such method"}`)
		case method == "initialize":
			reply("result", `{"protocolVersion":"2024-11-05","capabilities":{"tools":{}},"serverInfo":{"name":"s","version":"1"}}`)
		case method == "tools/list":
			reply("result", `{"tools":[{"name":"t","inputSchema":{"maximum":9007199254740993}}]}`)
		case method == "tools/call":
			go func() {
				time.Sleep(1500 * time.Millisecond) // longer than the server may be silent
				_, isSet := os.LookupEnv("WITHHELD")
				reply("result", fmt.Sprintf(`{"content":[{"type":"text","text":"%t"}],"structuredContent":{"id":9007199254740993}}`, isSet))
			}()
		case manner == "exits":
			os.Exit(1)
		case manner != "is silent":
			reply("error", `{"code":-32601,"message":"no such method"}`)
		}
	}
}

func TestServersOfEveryAgeAndManner(t *testing.T) {
	t.Setenv("WITHHELD", "3000")
	self, _ := os.Executable()
	for _, manner := range []string{"exits", "is silent", "logs", "is new"} {
		t.Run(manner, func(t *testing.T) {
			c := Stdio([]string{self}, "", []string{"BE_A_SERVER_THAT=" + manner}, nil)
			defer c.Close()
			c.silence = time.Second
			tools, err := c.Tools(t.Context())
			if err != nil || !strings.Contains(string(tools[0].Parameters), `"maximum":9007199254740993`) {
				t.Fatalf("got %v, %v", tools, err)
			}
			if got := use(t, c, "t"); got != "false\n"+`{"id":9007199254740993}` {
				t.Error(got)
			}
		})
	}
}

func TestALineWithNoEndIsRefused(t *testing.T) {
	c := overStdio(t, "", "sh", "-c", fmt.Sprintf("head -c %d /dev/zero; sleep 600", mcp.DefaultMaxEventSize+8192))
	if _, err := c.Tools(t.Context()); err == nil || !strings.Contains(err.Error(), "more than 16 MiB") {
		t.Error(err)
	}
}
