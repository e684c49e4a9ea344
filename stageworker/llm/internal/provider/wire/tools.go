package wire

import (
	"encoding/json"
	"slices"

	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/stagebell/stagebell/stageworker/llm/internal/provider/parameters"
	"github.com/stagebell/stagebell/stageworker/llm/model"
)

// Offer is the tools of one request, as a server is sent them.
type Offer struct {
	Tools []model.Tool
	// Forbidden means that there are Tools, and that none may be called.
	Forbidden bool
	Used      Extra
}

// placeholder is listed where there must be a list, and there is no tool.
var placeholder = model.Tool{Name: "none", Description: "Does nothing.", Parameters: json.RawMessage(`{"type":"object","properties":{}}`)}

// Every request of an agent has the same schemas.
var offered, _ = lru.New[string, parameters.Forms](4096)

// OfferOf gives each tool's parameters in the fullest form that the server has not refused. With hide, tools that
// may not be called are left out, if the server allows that.
func OfferOf(request *model.Request, refused Extra, hide bool) Offer {
	offer, tools := Offer{Forbidden: request.NoTools}, request.Tools
	if len(tools) == 0 || hide && request.NoTools {
		switch {
		case !slices.ContainsFunc(request.Messages, func(m model.Message) bool { return len(m.Calls) > 0 }):
			return Offer{}
		case refused&UnlistedTools == 0:
			return Offer{Used: UnlistedTools}
		case len(tools) == 0:
			offer.Forbidden, tools = true, []model.Tool{placeholder}
		}
	}
	for _, tool := range tools {
		forms, known := offered.Get(string(tool.Parameters))
		if !known {
			forms = parameters.FormsOf(tool.Parameters)
			offered.Add(string(tool.Parameters), forms)
		}
		form := forms.Full
		if refused&RichParameters != 0 {
			form = forms.Plain
		} else if forms.Differ {
			offer.Used = RichParameters
		}
		if form.Looser {
			tool.Description += "\n\nThe arguments must meet this JSON Schema: " + string(tool.Parameters)
		}
		tool.Parameters = form.Schema
		offer.Tools = append(offer.Tools, tool)
	}
	return offer
}
