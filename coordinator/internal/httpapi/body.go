package httpapi

import (
	"bytes"
	"context"
	"encoding/base64"
	"io"
	"maps"
	"mime"
	"mime/multipart"
	"net/http"
	"strings"

	"github.com/stagebell/stagebell/coordinator/internal/front"
	"github.com/stagebell/stagebell/coordinator/internal/service"
	"github.com/stagebell/stagebell/internal/codec"
	"github.com/stagebell/stagebell/internal/naming"
	"github.com/stagebell/stagebell/internal/protocol"
	"github.com/stagebell/stagebell/internal/topology"
	"github.com/stagebell/stagebell/internal/upload"
	"github.com/stagebell/stagebell/internal/web"
	"github.com/stagebell/stagebell/schemas"
)

const (
	// maxJSONBytes bounds a body's JSON, and maxWeight what it takes once it is decoded.
	maxJSONBytes = 8 << 20
	maxWeight    = 96 << 20
	maxParts     = 1000
	maxFields    = 10_000
	// earlyBytes is how much of the parts before the JSON is kept in memory.
	earlyBytes = 8 << 20
	// bodyRoom is for all bodies at once.
	bodyRoom = 256 << 20
	// jsonPart is the name of the part that a plain request has as its body.
	jsonPart = "run"
)

// body is a request's JSON and, in multipart, its fields. Those that follow the JSON are stored as they arrive.
type body struct {
	door     *Door
	parts    *multipart.Reader // nil for plain JSON
	count    int
	early    map[string]io.Reader
	spool    spool
	releases []func()
}

// read decodes a request's JSON, if it has any. The caller must release the body, also after an error.
func (d *Door) read(r *http.Request, into any) (*body, error) {
	b := &body{door: d}
	if coding := r.Header.Get("Content-Encoding"); coding != "" && coding != "identity" {
		return b, web.Errorf(http.StatusUnsupportedMediaType, "the body must not be compressed")
	}
	// Any other type counts as JSON, since curl -d calls that a form.
	if media, options, _ := mime.ParseMediaType(r.Header.Get("Content-Type")); media == "multipart/form-data" {
		b.parts, b.early = multipart.NewReader(r.Body, options["boundary"]), map[string]io.Reader{}
		return b, b.readUpToJSON(into)
	}
	data, err := b.hold(r.Body, r.ContentLength, maxJSONBytes)
	if err != nil {
		return b, err
	}
	return b, b.decode(data, into)
}

func (b *body) release() {
	for _, release := range b.releases {
		release()
	}
	b.releases, b.early = nil, nil
}

func (b *body) hold(content io.Reader, size, limit int64) ([]byte, error) {
	data, release, err := b.door.bodies.Read(content, size, limit)
	b.releases = append(b.releases, release)
	return data, unreadable(err)
}

func (b *body) readUpToJSON(into any) error {
	for left := int64(earlyBytes); ; {
		name, part, err := b.next()
		switch {
		case part.Reader == nil:
			return err
		case b.early[name] != nil:
			return givenTwice(name)
		case name == jsonPart:
			data, err := b.hold(part, -1, maxJSONBytes)
			if err != nil {
				return err
			}
			return b.decode(data, into)
		}
		data, err := b.hold(io.LimitReader(part, left+1), -1, left+1)
		if err != nil {
			return err
		}
		content := io.Reader(bytes.NewReader(data))
		if int64(len(data)) > left {
			rest, err := b.setAside(part)
			if err != nil {
				return err
			}
			content = io.MultiReader(content, rest)
		}
		b.early[name], left = upload.Labelled{Reader: content, Label: part.Label}, max(left-int64(len(data)), 0)
	}
}

// next returns no content after the last part.
func (b *body) next() (name string, content upload.Labelled, _ error) {
	if b.parts == nil {
		return "", content, nil
	}
	part, err := b.parts.NextPart()
	if err == io.EOF { //nolint:errorlint // a body that is cut short gives one that wraps it
		b.parts = nil
		return "", content, nil
	}
	if b.count++; err == nil && b.count > maxParts {
		err = web.Errorf(http.StatusRequestEntityTooLarge, "the body has more parts than the limit of %d", maxParts)
	}
	if err == nil {
		err = naming.Check("name of a part", part.FormName())
	}
	if err != nil {
		return "", content, unreadable(err)
	}
	content.Reader, content.Label = part, upload.PartLabel(part.FileName(), part.Header)
	if strings.EqualFold(part.Header.Get("Content-Transfer-Encoding"), "base64") { // as libraries for mail write it
		content.Reader = base64.NewDecoder(base64.StdEncoding, part)
	}
	return part.FormName(), content, nil
}

// unreadable blames the body for an error that has no code.
func unreadable(err error) error {
	if err == nil || schemas.CodeOf(err) != "" {
		return err
	}
	return invalid("the body cannot be read: %s", codec.Cut(err.Error(), 200))
}

func givenTwice(field string) error { return invalid("%s is given twice", field) }

func (b *body) decode(data []byte, into any) error {
	if len(bytes.TrimSpace(data)) == 0 {
		return nil
	}
	weight := codec.JSONWeight(string(data))
	if weight > maxWeight {
		return web.Errorf(http.StatusRequestEntityTooLarge, "the JSON has too many items, which would take over %d MiB: send large values as parts of a multipart body", maxWeight>>20)
	}
	release, err := b.door.bodies.Take(2 * weight) // it is copied as it is checked
	if b.releases = append(b.releases, release); err != nil {
		return err
	}
	if err := codec.DecodeRequest(data, into); err != nil {
		return invalid("the body is not the JSON that this request takes: %s", codec.Misfit(err))
	}
	return nil
}

// given stores what is too large to go in place, of the JSON's fields and the parts, and releases the body.
func (b *body) given(values *upload.Sender, typed schemas.Fields) (protocol.Given, error) {
	if len(typed) > maxFields { // each of which may have to be stored by itself
		return protocol.Given{}, web.Errorf(http.StatusRequestEntityTooLarge, "the context has more fields than the limit of %d", maxFields)
	}
	all, err := values.Given(typed, nil, b.early)
	b.release()
	for err == nil {
		var name string
		var part upload.Labelled
		if name, part, err = b.next(); part.Reader == nil {
			break
		}
		_, isTyped := all.Context[name]
		_, isText := all.Text[name]
		if _, isStored := all.Stored[name]; isTyped || isText || isStored || name == jsonPart {
			return all, givenTwice(name)
		}
		var more protocol.Given
		more, err = values.Given(nil, nil, map[string]io.Reader{name: part})
		if all.Text == nil {
			all = more
		}
		maps.Copy(all.Text, more.Text)
		maps.Copy(all.Stored, more.Stored)
		maps.Copy(all.Files, more.Files)
	}
	return all, unreadable(err)
}

// sender stores a request's large values under a run.
func (d *Door) sender(r *http.Request, who service.Principal, run string) *upload.Sender {
	return &upload.Sender{Run: run, Put: func(part protocol.PartRequest, data []byte) error {
		_, err := front.Ask(r.Context(), d.Front, who, front.Call[protocol.PartRequest, struct{}]{
			Endpoint: topology.APIPut, Request: part, Data: data,
			Do: func(ctx context.Context, who service.Principal, part *protocol.PartRequest) (none struct{}, _ error) {
				return none, d.Service.Put(ctx, who, part, bytes.Clone(data)) // the store may keep them past an error
			},
		})
		return err
	}}
}
