package httpapi

import (
	"bufio"
	"cmp"
	"errors"
	"io"
	"net/http"
	"strings"

	"github.com/danielgtaylor/huma/v2"

	"github.com/stagebell/stagebell/coordinator/internal/service"
	"github.com/stagebell/stagebell/internal/codec"
	"github.com/stagebell/stagebell/internal/protocol"
	"github.com/stagebell/stagebell/internal/refs"
	"github.com/stagebell/stagebell/internal/shown"
	"github.com/stagebell/stagebell/internal/topology"
	"github.com/stagebell/stagebell/internal/upload"
	"github.com/stagebell/stagebell/internal/web"
	"github.com/stagebell/stagebell/schemas"
)

const bytesType = "application/octet-stream"

func (d *Door) readRoutes() []route {
	return []route{{
		method: http.MethodGet, path: "/v1/runs/{id}", name: "getRun", summary: "Show a run.",
		needs: topology.APIShow, params: []*huma.Param{waitParam, untilParam}, reply: run{}, serve: d.get,
	}, {
		method: http.MethodGet, path: "/v1/runs/{id}/history", name: "getHistory", summary: "List a run's events, oldest first, with the values that were written.",
		needs: topology.APIHistory, params: pageParams, reply: schemas.Page[schemas.Event]{}, serve: d.history,
	}, {
		method: http.MethodGet, path: "/v1/runs/{id}/fields/{field}", name: "getField", summary: "Download a field: a blob or a text as it is, and any other value as JSON.",
		needs: topology.APIGet, media: bytesType, serve: func(w http.ResponseWriter, r *http.Request, who service.Principal) error {
			return d.download(w, r, who, "context."+r.PathValue("field"))
		},
	}, {
		method: http.MethodGet, path: "/v1/runs/{id}/output", name: "getOutput", summary: "Download the output of a completed run, which may be a blob.",
		needs: topology.APIGet, media: bytesType, serve: func(w http.ResponseWriter, r *http.Request, who service.Principal) error {
			return d.download(w, r, who, "output")
		},
	}}
}

func (d *Door) get(w http.ResponseWriter, r *http.Request, who service.Principal) error {
	until, err := waitOf(r)
	if err != nil {
		return err
	}
	return d.replyAbout(w, r, who, r.PathValue("id"), until, http.StatusOK)
}

// download sends a value by its key in [schemas.Run.Stored].
func (d *Door) download(w http.ResponseWriter, r *http.Request, who service.Principal, key string) error {
	view, err := d.show(r, who, r.PathValue("id"))
	if err != nil {
		return err
	}
	name := strings.TrimPrefix(key, "context.")
	held, present := shown.Find(view, key)
	if !present {
		return protocol.Errorf(schemas.CodeNotFound, "run %s has no value for %q", view.ID, codec.Cut(name, schemas.MaxNameLength))
	}
	name, load := view.ID+"-"+name, d.loader(r, who, view.ID)
	if held.Ref != nil && held.Ref.Format != schemas.FormatPacked {
		content := bufio.NewReader(upload.Open(*held.Ref, load))
		if _, err := content.Peek(1); err != nil && !errors.Is(err, io.EOF) { // while it can still be told
			return err
		}
		web.Download(w, cmp.Or(held.Ref.Name, name), held.Ref.Size, content)
		return nil
	}
	release, err := d.awaitRoom(r.Context(), refs.Size(held))
	if err != nil {
		return err
	}
	defer release()
	plain, err := d.load(r.Context(), held, load)
	if err == nil {
		text := codec.Text(plain)
		web.Download(w, name, int64(len(text)), strings.NewReader(text))
	}
	return err
}
