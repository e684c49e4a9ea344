package httpapi

import (
	"cmp"
	"net/http"
	"net/url"
	"slices"
	"strconv"

	"github.com/danielgtaylor/huma/v2"

	"github.com/stagebell/stagebell/coordinator/internal/front"
	"github.com/stagebell/stagebell/coordinator/internal/service"
	"github.com/stagebell/stagebell/internal/codec"
	"github.com/stagebell/stagebell/internal/filter"
	"github.com/stagebell/stagebell/internal/protocol"
	"github.com/stagebell/stagebell/internal/topology"
	"github.com/stagebell/stagebell/internal/web"
	"github.com/stagebell/stagebell/schemas"
)

func (d *Door) listRoutes() []route {
	params := slices.Clone(pageParams)
	for _, f := range filter.Params() {
		p := param("query", f.Name, f.Type, f.Description)
		if f.Name == "status" {
			p.Schema = statusSchema{}.Schema(nil)
		} else if f.Type == huma.TypeArray {
			p.Schema.Items = &huma.Schema{Type: huma.TypeString}
		}
		params = append(params, p)
	}
	params = append(params, param("query", "texts", huma.TypeBoolean, "If true, each run has its input and its output, and a page has at most 100."))
	return []route{{
		method: http.MethodGet, path: "/v1/runs", name: "listRuns", summary: "List runs, newest first. Each filter narrows the list.",
		needs: topology.APIList, params: params, reply: schemas.Page[schemas.Summary]{}, serve: d.list,
	}, {
		method: http.MethodGet, path: "/v1/machines", name: "listMachines", summary: "List the machines and agents that can be started, by name.",
		params: pageParams, reply: schemas.Page[service.Machine]{}, serve: d.machines,
	}, {
		method: http.MethodGet, path: "/v1/machines/{name}", name: "getMachine", summary: "Describe a machine or an agent.",
		reply: service.Machine{}, serve: d.machine,
	}}
}

func listRequest(query url.Values) (request protocol.ListRequest, err error) {
	if request.Filter, err = filter.Read(query); err == nil {
		request.PageRequest, err = pageOf(query)
	}
	if err == nil && query.Has("texts") {
		if request.Texts, err = strconv.ParseBool(cmp.Or(query.Get("texts"), "true")); err != nil {
			err = invalid("texts is %q: give true or false", codec.Cut(query.Get("texts"), 40))
		}
	}
	return request, err
}

func (d *Door) list(w http.ResponseWriter, r *http.Request, who service.Principal) error {
	request, err := listRequest(r.URL.Query())
	if err != nil {
		return err
	}
	page, err := ask(d, r, who, topology.APIList, d.Service.List, request)
	if err != nil {
		return err
	}
	return web.Reply(w, http.StatusOK, page)
}

// allowMachines is for whoever may start one, or read the definitions.
func allowMachines(who service.Principal) error {
	if who.May(topology.APIStart) {
		return nil
	}
	return front.Allow(who, topology.APIDefinitions)
}

func (d *Door) machines(w http.ResponseWriter, r *http.Request, who service.Principal) error {
	which, err := pageOf(r.URL.Query())
	if err = cmp.Or(allowMachines(who), err); err != nil {
		return err
	}
	page, err := d.Service.Machines(r.Context(), who, which)
	if err != nil {
		return service.Explain(err)
	}
	return web.Reply(w, http.StatusOK, page)
}

func (d *Door) machine(w http.ResponseWriter, r *http.Request, who service.Principal) error {
	if err := allowMachines(who); err != nil {
		return err
	}
	machine, err := d.Service.Machine(r.Context(), who, r.PathValue("name"))
	if err != nil {
		return service.Explain(err)
	}
	return web.Reply(w, http.StatusOK, machine)
}
