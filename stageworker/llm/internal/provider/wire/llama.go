package wire

import (
	"context"
	"encoding/json"
	"io"
	"net/http"
	"strings"
	"time"
)

// llama.cpp makes its windows a multiple of so many tokens.
const llamaWindowStep = 256

// trueStop finds out what a Responses server's "completed" stands for. llama.cpp says it of a truncated reply too.
func (e *Endpoint) trueStop(ctx context.Context, response *http.Response, d *Draft) Stop {
	total := d.Usage.Input + d.Usage.Output
	switch {
	case d.limit > 0 && d.Usage.Output == d.limit:
		return TokenLimit
	case response.Header.Get("Server") == "llama.cpp" && total > 0 && total%llamaWindowStep == 0 && total == e.llamaWindow(ctx, response.Request.Header):
		return ContextLimit
	}
	return Done
}

// llamaWindow asks the server for the size of its window. It is 0 if the server does not say.
func (e *Endpoint) llamaWindow(ctx context.Context, header http.Header) int64 {
	ctx, cancel := context.WithTimeout(ctx, 10*time.Second)
	defer cancel()
	u := *e.URL
	u.Path, u.RawPath = strings.TrimSuffix(strings.TrimRight(u.Path, "/"), "/v1")+"/props", ""
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, u.String(), nil)
	if err != nil {
		return 0
	}
	request.Header = header
	response, err := e.client().Do(request)
	if err != nil {
		return 0
	}
	defer response.Body.Close()
	var props struct {
		Settings struct {
			Window int64 `json:"n_ctx"`
		} `json:"default_generation_settings"`
	}
	_ = json.NewDecoder(io.LimitReader(response.Body, 1<<20)).Decode(&props)
	return props.Settings.Window
}
