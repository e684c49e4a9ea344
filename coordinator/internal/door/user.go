package door

import (
	"encoding/json"
	"strings"

	"github.com/nats-io/nats.go"

	"github.com/stagebell/stagebell/internal/naming"
)

// requestInfo is the header in which the server names the account that a request has been imported from.
const requestInfo = "Nats-Request-Info"

// user names the confined key that has sent a request, each of which has an account of its own. A key in the mesh's
// account has no name that the server would give.
func (d *Door) user(msg *nats.Msg) string {
	var info struct {
		Account string `json:"acc"`
	}
	if header := msg.Header.Get(requestInfo); header == "" || json.Unmarshal([]byte(header), &info) != nil {
		return ""
	}
	if name, ours := strings.CutPrefix(info.Account, string(d.Namespace)+"="); ours && naming.Check("user", name) == nil {
		return name
	}
	return ""
}
