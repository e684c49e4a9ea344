//go:build linux

package bench

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
)

// The requests that the doors take. Headers are names and values in turn.

func mcpCall(tool, arguments string) string {
	return `{"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": "` + tool + `", "arguments": ` + arguments + `,
		"_meta": {"io.modelcontextprotocol/protocolVersion": "2026-07-28", "io.modelcontextprotocol/clientCapabilities": {}}}}`
}

func mcpHeaders(tool string) []string {
	return []string{"Accept", "application/json, text/event-stream", "MCP-Protocol-Version", "2026-07-28", "Mcp-Method", "tools/call", "Mcp-Name", tool}
}

func a2aMessage(id, part string) string {
	return `{"jsonrpc": "2.0", "id": 1, "method": "SendMessage", "params": {"message": {"messageId": "` + id + `", "role": "ROLE_USER", "parts": [` + part + `]}}}`
}

var a2aHeaders = []string{"A2A-Version", "1.0"}

// signed returns the header by which GitHub signs a webhook's body, with the payload as the secret.
func signed(body string) (name, value string) {
	mac := hmac.New(sha256.New, []byte(payload))
	mac.Write([]byte(body))
	return "X-Hub-Signature-256", "sha256=" + hex.EncodeToString(mac.Sum(nil))
}
