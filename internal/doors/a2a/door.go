// Package a2a is the door that makes each offered machine an agent of the A2A protocol. A task is a run, and its context the thread.
package a2a

import (
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	sdk "github.com/a2aproject/a2a-go/v2/a2a"
	"github.com/a2aproject/a2a-go/v2/a2asrv"
	"golang.org/x/sync/semaphore"

	"github.com/stagebell/stagebell/internal/doors"
	"github.com/stagebell/stagebell/internal/topology"
	"github.com/stagebell/stagebell/internal/web"
	"github.com/stagebell/stagebell/schemas"
)

const (
	cardPath = ".well-known/agent-card.json"
	// keepAlive is less than the time after which proxies commonly cut a silent connection.
	keepAlive = 25 * time.Second
)

// Handler is /a2a/. Each machine has JSON-RPC at its name, and its card and HTTP+JSON beneath that.
func Handler(mesh *doors.Mesh, ports *web.Ports) http.Handler {
	outputs, beat := semaphore.NewWeighted(outputRoom), a2asrv.WithTransportKeepAlive(keepAlive)
	return mesh.Guard(ports, func(c *doors.Caller, r *http.Request, body []byte) (http.Handler, error) {
		name, rest, _ := strings.Cut(strings.TrimPrefix(r.URL.Path, "/a2a/"), "/")
		a := &agent{Caller: c, name: name, request: r, body: body, outputs: outputs}
		r.Header.Add("Accept", "application/json") // or the SDK refuses a stream with an event, which clients take for an empty one
		switch err := c.CheckOffered(name); {
		case name+"/"+rest == cardPath: // where a client looks that resolves the card against /a2a/NAME
			return nil, web.Errorf(http.StatusNotFound, "each machine has its own card: give its address with a slash at the end, as /a2a/NAME/")
		case err != nil:
			return nil, err
		case r.Method == http.MethodGet && (rest == cardPath || rest == ""):
			return a.card()
		case rest == "":
			return a2asrv.NewJSONRPCHandler(a, beat), nil
		}
		return http.StripPrefix("/a2a/"+name, a2asrv.NewRESTHandler(a, beat)), nil
	})
}

// address is that of a path, as the caller reaches it. The port's guards have checked the host.
func (a *agent) address(path string) string {
	u := url.URL{Scheme: "http", Host: a.request.Host, Path: path}
	if strings.HasPrefix(a.request.Header.Get("X-Forwarded-Proto"), "https") {
		u.Scheme = "https"
	}
	return u.String()
}

func (a *agent) card() (http.Handler, error) {
	if err := a.Allow(topology.APIMachine); err != nil {
		return nil, web.Errorf(http.StatusForbidden, "%v", err)
	}
	m, err := a.Machine(a.request.Context(), a.name)
	if err != nil {
		return nil, err
	}
	address := a.address("/a2a/" + a.name)
	skill := sdk.AgentSkill{ID: m.Name, Name: m.Name, Description: m.Description, Tags: []string{"workflow"}}
	if len(m.Fields()) > 0 {
		skill.Description += "\n\nA data part may give its input fields, by this JSON Schema: " + schemas.JSON(m.InputSchema)
	}
	card := &sdk.AgentCard{
		Name: m.Name, Description: m.Description, Version: strconv.Itoa(m.Revision), Skills: []sdk.AgentSkill{skill},
		SupportedInterfaces: []*sdk.AgentInterface{
			sdk.NewAgentInterface(address, sdk.TransportProtocolJSONRPC), sdk.NewAgentInterface(address, sdk.TransportProtocolHTTPJSON),
		},
		Capabilities:      sdk.AgentCapabilities{Streaming: true},
		DefaultInputModes: []string{"text/plain", "application/json"}, DefaultOutputModes: []string{"text/plain"},
	}
	if a.request.Header.Get("Authorization") != "" {
		card.SecuritySchemes = sdk.NamedSecuritySchemes{"token": sdk.HTTPAuthSecurityScheme{Scheme: "Bearer"}}
		card.SecurityRequirements = sdk.SecurityRequirementsOptions{{"token": {}}}
	}
	return http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		if err := web.Reply(w, http.StatusOK, card); err != nil {
			web.Refuse(w, err)
		}
	}), nil
}
