package door

import (
	"encoding/json"
	"strings"

	"github.com/nats-io/nats.go"

	"github.com/stagebell/stagebell/coordinator/internal/service"
	"github.com/stagebell/stagebell/internal/naming"
	"github.com/stagebell/stagebell/internal/protocol"
	"github.com/stagebell/stagebell/internal/topology"
)

// keyHolder may use whichever endpoints the server has let it reach.
func (d *Door) keyHolder(msg *nats.Msg) (service.Principal, error) {
	return service.Principal{User: d.user(msg), Model: forModel(msg)}, nil
}

func (d *Door) submitter(msg *nats.Msg) (service.Principal, error) {
	return service.Principal{Submitter: topology.Split(msg.Subject)[1], User: d.user(msg), Model: forModel(msg)}, nil
}

// forModel takes the sender's word, by which it can only lose.
func forModel(msg *nats.Msg) bool { return msg.Header.Get(protocol.ModelHeader) != "" }

// passedOn takes the word of another coordinator, since no confined role can reach the subject.
func passedOn(msg *nats.Msg) (who service.Principal, err error) {
	err = decodeHeader(msg, protocol.PrincipalHeader, &who)
	return who, err
}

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
