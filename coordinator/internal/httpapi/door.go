// Package httpapi is the service on HTTP: the routes under /v1, the document that describes them, and /watch/.
package httpapi

import (
	"net/http"
	"slices"
	"strings"

	"github.com/danielgtaylor/huma/v2"
	"golang.org/x/sync/semaphore"

	"github.com/stagebell/stagebell/coordinator/internal/front"
	"github.com/stagebell/stagebell/coordinator/internal/service"
	"github.com/stagebell/stagebell/internal/topology"
	"github.com/stagebell/stagebell/internal/web"
)

// Door is one coordinator's.
type Door struct {
	*front.Front
	following
	tallies tallies

	bodies, spools web.Room
	// replies bounds the memory of the large values that are being sent, and decoding that of making them JSON.
	replies, decoding *semaphore.Weighted
}

// route is one operation of the API. The mux and the OpenAPI document are both made from the routes.
type route struct {
	method, path  string
	name, summary string
	// needs is the operation that the caller's role must have.
	needs topology.Endpoint
	// params are those of the query and the headers. Any other in the query is refused.
	params []*huma.Param
	// body and reply are values of their types, or nil for none.
	body, reply any
	// files says that the body may also be multipart, and optional that it may be left out.
	files, optional bool
	// statuses are those of success, unless that is only 200.
	statuses []int
	// media is the reply's type, unless that is JSON.
	media string
	// serve returns an error only if it has written nothing.
	serve func(http.ResponseWriter, *http.Request, service.Principal) error
}

func (d *Door) routes() []route {
	return slices.Concat(d.commandRoutes(), d.readRoutes(), d.transcriptRoutes(), d.listRoutes(), d.followRoutes(), d.documentRoutes())
}

// API is the handler for /v1/.
func (d *Door) API() http.Handler {
	d.bodies.Bytes, d.spools.Bytes = bodyRoom, spoolRoom
	d.tallies = newTallies()
	d.replies, d.decoding = semaphore.NewWeighted(replyRoom), semaphore.NewWeighted(1)
	mux, methods := http.NewServeMux(), map[string][]string{}
	for _, route := range d.routes() {
		methods[route.path] = append(methods[route.path], route.method)
		mux.HandleFunc(route.method+" "+route.path, func(w http.ResponseWriter, r *http.Request) {
			if err := d.serve(w, r, &route); err != nil {
				web.Refuse(w, err)
			}
		})
	}
	for path, methods := range methods {
		allowed := strings.Join(methods, ", ")
		mux.HandleFunc(path, func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Allow", allowed)
			web.Refuse(w, web.Errorf(http.StatusMethodNotAllowed, "this path takes only %s", allowed))
		})
	}
	mux.HandleFunc("/", web.NotFound)
	return mux
}

func (d *Door) serve(w http.ResponseWriter, r *http.Request, route *route) error {
	who, err := d.Who(r)
	if err == nil && route.needs != "" {
		err = front.Allow(who, route.needs)
	}
	if err == nil {
		err = route.checkQuery(r)
	}
	if err != nil {
		return err
	}
	return route.serve(w, r, who)
}
