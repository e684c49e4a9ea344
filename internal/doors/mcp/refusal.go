package mcp

import (
	"cmp"
	"encoding/json"
	"net/http"
	"regexp"
	"strings"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"

	"github.com/stagebell/stagebell/internal/codec"
	"github.com/stagebell/stagebell/schemas"
)

// edgeBytes at each end of a request are enough for all that it has but its params.
const edgeBytes = 512

const member = `\s*"(?:jsonrpc|id|method)"\s*:\s*(?:"(?:[^"\\]|\\.)*"|-?\d+)\s*`

var (
	leading  = regexp.MustCompile(`^\s*\{((?:` + member + `,)*)`)
	trailing = regexp.MustCompile(`((?:,` + member + `)*)\}\s*$`)
)

// idOf finds the id of a request whose params cannot be read, or have been cut. Any other message has none.
func idOf(message []byte) json.RawMessage {
	before := leading.FindSubmatch(message[:min(len(message), edgeBytes)])
	if before == nil {
		return nil
	}
	members := string(before[1]) + `"params":0`
	if after := trailing.FindSubmatch(message[max(0, len(message)-edgeBytes):]); after != nil {
		members += string(after[1])
	}
	var request struct {
		ID     json.RawMessage
		Method string
	}
	if json.Unmarshal([]byte("{"+members+"}"), &request) != nil || request.Method == "" {
		return nil
	}
	return request.ID
}

// refusalOf is the line that refuses a message. Without the request's id, its client would wait until it gave up.
// With no code, it is that of a message which cannot be read.
func refusalOf(message []byte, code int64, cause string) []byte {
	id := idOf(message)
	if code == 0 && (id != nil || json.Valid(message)) {
		code = jsonrpc.CodeInvalidRequest
	}
	refusal := jsonrpc.Error{Code: cmp.Or(code, jsonrpc.CodeParseError), Message: codec.Cut(cause, 200)}
	return []byte(schemas.JSON(map[string]any{"jsonrpc": "2.0", "id": id, "error": refusal}) + "\n")
}

// refuser makes errors of JSON-RPC of the plain text with which the SDK refuses a message on HTTP.
type refuser struct {
	http.ResponseWriter
	message []byte
	refused bool
}

func (w *refuser) Unwrap() http.ResponseWriter { return w.ResponseWriter }

func (w *refuser) WriteHeader(status int) {
	w.refused = status == http.StatusBadRequest && strings.HasPrefix(w.Header().Get("Content-Type"), "text/plain")
	if !w.refused {
		w.ResponseWriter.WriteHeader(status)
	}
}

func (w *refuser) Write(data []byte) (int, error) {
	if !w.refused {
		return w.ResponseWriter.Write(data)
	}
	status, code, cause := http.StatusBadRequest, int64(0), strings.TrimSpace(string(data))
	if method, unknown := strings.CutPrefix(cause, "JSON RPC not handled: "); unknown && idOf(w.message) != nil {
		status, code, cause = http.StatusOK, jsonrpc.CodeMethodNotFound, "method "+method // clients read the code only after a 200
	}
	w.Header().Set("Content-Type", "application/json")
	w.ResponseWriter.WriteHeader(status)
	_, err := w.ResponseWriter.Write(refusalOf(w.message, code, cause))
	return len(data), err
}
