package web

import (
	"net/http"
	"strings"

	"github.com/stagebell/stagebell/internal/access"
)

// Who returns the principal of a request on the main port. A user's token gives that user's role, also to one who
// may open the page. Without one, whoever may open the page may do everything.
func (p *Ports) Who(r *http.Request) (access.Principal, error) {
	scheme, token, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	token = strings.TrimSpace(token)
	if !strings.EqualFold(scheme, "Bearer") {
		token = ""
	}
	if strings.HasPrefix(token, access.TokenPrefix) {
		holder, known := p.Tokens.Holder(token)
		if !known {
			return access.Principal{}, errUnknownToken
		}
		who := access.Principal{User: holder.Name, Role: holder.Role}
		if holder.Role == access.Submitter {
			who.Submitter, who.OnlyOffered, who.Offered = holder.Name, true, p.Offer
		}
		return who, nil
	}
	switch {
	case fromOwner(r):
		return access.Principal{}, nil
	case token != "":
		return access.Principal{}, errUnknownToken
	}
	return access.Principal{}, Errorf(http.StatusUnauthorized, "give a token, as Authorization: Bearer TOKEN")
}

var errUnknownToken = Errorf(http.StatusUnauthorized, "the token is not the page's, nor in the %s of serve's --access folder", access.TokensFile)
