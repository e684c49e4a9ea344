package httpapi

import (
	"cmp"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/danielgtaylor/huma/v2"

	"github.com/stagebell/stagebell/coordinator/internal/front"
	"github.com/stagebell/stagebell/coordinator/internal/service"
	"github.com/stagebell/stagebell/internal/codec"
	"github.com/stagebell/stagebell/internal/moment"
	"github.com/stagebell/stagebell/internal/protocol"
	"github.com/stagebell/stagebell/internal/topology"
	"github.com/stagebell/stagebell/internal/web"
	"github.com/stagebell/stagebell/schemas"
)

func (d *Door) listRoutes() []route {
	params := slices.Clone(pageParams)
	for _, f := range filters(new(schemas.Filter)) {
		params = append(params, f.Param)
	}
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

// unescapedZone finds a time whose zone began with a plus, which a query reads as a space.
var unescapedZone = regexp.MustCompile(`(:\d\d(?:\.\d+)?) (\d\d:?\d\d)$`)

// filter is a parameter of a listing, and how its text is taken.
type filter struct {
	*huma.Param
	set func(text string) error
}

func filters(f *schemas.Filter) []filter {
	text := func(name string, to *string, which string) filter {
		return filter{param("query", name, huma.TypeString, "Only runs "+which+"."), func(text string) error {
			if *to = text; text == "" {
				return invalid("%s is empty, which would pick every run", name)
			}
			return nil
		}}
	}
	when := func(name string, to *schemas.Time, which string) filter {
		return filter{param("query", name, huma.TypeString, "Only runs started "+which+": 2h or 7d ago, a date, or a time. With no zone it is UTC."), func(text string) error {
			t, err := moment.Read(name, cmp.Or(unescapedZone.ReplaceAllString(text, "$1+$2"), " "), time.Now().UTC())
			if *to = schemas.TimeOf(t); err != nil {
				return invalid("%v", err)
			}
			return nil
		}}
	}
	flag := func(name string, to *bool, which string) filter {
		return filter{param("query", name, huma.TypeBoolean, "If true, only runs "+which+"."), func(text string) (err error) {
			if *to, err = strconv.ParseBool(cmp.Or(text, "true")); err != nil {
				return invalid("%s is %q: give true or false", name, codec.Cut(text, 40))
			}
			return nil
		}}
	}
	status := text("status", (*string)(&f.Status), "with this status")
	status.Schema = statusSchema{}.Schema(nil)
	where := filter{param("query", "where", huma.TypeArray, "Only runs whose indexed field now has a value, as FIELD=VALUE."), func(text string) error {
		field, value, paired := strings.Cut(text, "=")
		if earlier, twice := f.Where[field]; !paired || twice && earlier != value {
			return invalid("where is %q: give FIELD=VALUE, with one value for each field", codec.Cut(text, 80))
		}
		f.Where[field] = value
		return nil
	}}
	where.Schema.Items = &huma.Schema{Type: huma.TypeString}
	return []filter{
		text("machine", &f.Machine, "of this machine"), status,
		text("state", &f.State, "that are, or have ended, in this state"),
		text("thread", &f.Thread, "of this thread"),
		when("since", &f.Since, "at or after this"), when("until", &f.Until, "before this"), where,
		text("error", &f.Error, "with this text in their error"),
		text("search", &f.Search, "with this text in their id, or in the first 256 bytes of their input"),
		flag("asking", &f.Asking, "that a person may answer now"),
		flag("uncompensated", &f.Uncompensated, "with an undo that has failed, or was left"),
		flag("held", &f.Held, "that have failed, and are held"),
		flag("roots", &f.Roots, "that have no parent"),
	}
}

func listRequest(query url.Values) (request protocol.ListRequest, err error) {
	request.Where = map[string]string{}
	for _, f := range filters(&request.Filter) {
		for _, text := range query[f.Name] {
			if err := f.set(text); err != nil {
				return request, err
			}
		}
	}
	request.PageRequest, err = pageOf(query)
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
