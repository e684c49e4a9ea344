// Package front is what the doors on HTTP share: who is calling, and the way to the service, which is in this
// process while it leads and in another while it stands by.
package front

import (
	"net/http"
	"strings"

	"github.com/stagebell/stagebell/coordinator/internal/service"
	"github.com/stagebell/stagebell/internal/access"
	"github.com/stagebell/stagebell/internal/bus"
	"github.com/stagebell/stagebell/internal/task"
	"github.com/stagebell/stagebell/internal/topology"
	"github.com/stagebell/stagebell/internal/web"
	"github.com/stagebell/stagebell/schemas"
	"github.com/stagebell/stagebell/subjects"
)

// Front is one coordinator's.
type Front struct {
	// Tasks end when the coordinator closes.
	Tasks     *task.Group
	Conn      bus.Conn
	Namespace subjects.Namespace
	Service   *service.Service
	Ports     *web.Ports
	// Refused hears the code of each request that is not carried out here.
	Refused func(schemas.Code)

	queries queries
}

// Who returns the principal of a request on the main port. A user's token gives that user's role, also to one who
// may open the page. Without one, whoever may open the page may do everything.
func (f *Front) Who(r *http.Request) (service.Principal, error) {
	scheme, token, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	if token = strings.TrimSpace(token); !strings.EqualFold(scheme, "Bearer") {
		token = ""
	}
	if strings.HasPrefix(token, access.TokenPrefix) {
		holder, known := f.Ports.Tokens.Holder(token)
		if !known {
			return service.Principal{}, errUnknownToken
		}
		who := service.Principal{User: holder.Name, Role: holder.Role}
		if holder.Role == access.Submitter {
			who.Submitter, who.OnlyOffered, who.Offered = holder.Name, true, f.Ports.Offer
		}
		return who, nil
	}
	switch {
	case web.FromOwner(r):
		return service.Principal{}, nil
	case token != "":
		return service.Principal{}, errUnknownToken
	}
	return service.Principal{}, web.Errorf(http.StatusUnauthorized, "give a token, as Authorization: Bearer TOKEN")
}

var errUnknownToken = web.Errorf(http.StatusUnauthorized, "the token is not the page's, nor in the %s of serve's --access folder", access.TokensFile)

// Allow refuses an operation that the principal's role lacks. [Ask] does so too; a door calls it before it reads a body.
func Allow(who service.Principal, e topology.Endpoint) error {
	if who.May(e) {
		return nil
	}
	_, verb, _ := strings.Cut(string(e), ".")
	return web.Errorf(http.StatusForbidden, "the role %s has no permission for %s", who.Role, verb)
}
