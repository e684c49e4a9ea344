package doors

import (
	"bytes"
	"io"
	"net/http"
	"unicode/utf8"

	"github.com/stagebell/stagebell/internal/codec"
	"github.com/stagebell/stagebell/internal/web"
)

const (
	// MaxMessageBytes bounds a request, and maxWeight what it takes once it is decoded.
	MaxMessageBytes = 8 << 20
	maxWeight       = 32 << 20
	// copies is about how many of a message an SDK and a door hold between them.
	copies = 4
	// bodyRoom is for all the bodies of one door.
	bodyRoom = 256 << 20
)

// CheckMessage refuses JSON that an SDK would change as it read it, or that would take too much memory.
func CheckMessage(data []byte) (weight int64, _ error) {
	if !utf8.Valid(data) {
		return 0, Invalid("the request is not UTF-8")
	}
	if weight = codec.JSONWeight(string(data)); weight > maxWeight {
		return 0, web.Errorf(http.StatusRequestEntityTooLarge, "the request has too many items, which would take over %d MiB", maxWeight>>20)
	}
	if bytes.HasPrefix(bytes.TrimSpace(data), []byte("[")) {
		return 0, Invalid("the request is a batch: send one message at a time")
	}
	return weight, nil
}

// Route returns an SDK's handler for a request, whose body has been read, and can be read again.
type Route func(c *Caller, r *http.Request, body []byte) (http.Handler, error)

// Guard puts tokens and limits in front of a door. The mesh's connection must be a coordinator's.
func (m *Mesh) Guard(ports *web.Ports, route Route) http.Handler {
	bodies := &web.Room{Bytes: bodyRoom}
	serve := func(w http.ResponseWriter, r *http.Request) error {
		who, err := ports.Who(r)
		if err != nil {
			return err
		}
		if len(m.Offer) == 0 {
			return web.Errorf(http.StatusNotFound, "nothing is offered: serve needs --offer with the name of a machine")
		}
		if coding := r.Header.Get("Content-Encoding"); coding != "" && coding != "identity" {
			return web.Errorf(http.StatusUnsupportedMediaType, "the body must not be compressed")
		}
		body, release, err := bodies.Read(r.Body, r.ContentLength, MaxMessageBytes)
		defer release()
		if err != nil {
			return err
		}
		body = codec.Unmarked(body)
		weight, err := CheckMessage(body)
		if err != nil {
			return err
		}
		release, err = bodies.Take(copies * weight)
		defer release()
		if err != nil {
			return err
		}
		r.Body = io.NopCloser(bytes.NewReader(body))
		handler, err := route(m.Vouch(who), r, body)
		if err == nil {
			web.Pace(handler, w, r)
		}
		return err
	}
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if err := serve(w, r); err != nil {
			web.Refuse(w, err)
		}
	})
}
