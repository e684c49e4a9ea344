package httpapi

import (
	"bytes"
	"net/http"
	"net/http/httptest"
	"net/url"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stagebell/stagebell/coordinator/internal/clock"
	"github.com/stagebell/stagebell/coordinator/internal/follow"
	"github.com/stagebell/stagebell/coordinator/internal/front"
	"github.com/stagebell/stagebell/coordinator/internal/service"
	"github.com/stagebell/stagebell/internal/naming"
	"github.com/stagebell/stagebell/internal/protocol"
	"github.com/stagebell/stagebell/internal/upload"
	"github.com/stagebell/stagebell/schemas"
)

func wantCallersFault(t *testing.T, err error) {
	t.Helper()
	if err != nil && schemas.CodeOf(err) != schemas.CodeInvalid {
		t.Fatalf("the error has the code %q: %v", schemas.CodeOf(err), err)
	}
}

func FuzzRequestBody(f *testing.F) {
	const multipart = "multipart/form-data; boundary=b"
	part := func(name, more, content string) string {
		return "--b\r\nContent-Disposition: form-data; name=" + name + more + "\r\n\r\n" + content + "\r\n"
	}
	run := part(jsonPart, "", `{"machine": "m", "context": {"a": [1, {"b": null}]}}`)
	f.Add("", []byte(`{"machine": "m", "input": {"n": 1e400}, "context": {"a b": 1}, "priority": "high"}`))
	f.Add(multipart, []byte(part("early", `; filename="../x.png"`, "\xff")+run+part("late", "\r\nContent-Transfer-Encoding: base64", "aGk=")+"--b--"))
	f.Add(multipart, []byte(run+part("a", "", "twice")+"--b--"))
	f.Add(multipart, []byte(run+part("late", "", "cut short")))
	f.Add("multipart/form-data", []byte(run))
	f.Fuzz(func(t *testing.T, media string, data []byte) {
		d := new(Door)
		d.bodies.Bytes = bodyRoom
		r := httptest.NewRequest(http.MethodPost, "/v1/runs", bytes.NewReader(data))
		r.Header.Set("Content-Type", media)
		var request start
		var given protocol.Given
		b, err := d.read(r, &request)
		if err == nil {
			given, err = b.given(&upload.Sender{Put: func(protocol.PartRequest, []byte) error { return nil }}, request.Context)
		}
		b.release()
		wantCallersFault(t, err)
		if _, err := d.bodies.Take(bodyRoom); err != nil {
			t.Fatal("the body has kept some of the room")
		}
		for name := range given.Text {
			_, typed := given.Context[name]
			if _, stored := given.Stored[name]; err == nil && (typed || stored || naming.Check("field", name) != nil) {
				t.Fatalf("%q is taken, in %+v", name, given)
			}
		}
	})
}

// A filter that was passed over would pick every run.
func FuzzListQuery(f *testing.F) {
	for _, seed := range []string{
		"machine=m&status=failed&where=a=1&where=b%3D&limit=5&cursor=1.r&texts", "since=7d&until=2026-01-01T00:00:00+01:00", "since=1970-01-01",
		"machine=", "asking&held=false", "state=a&state=b", "where=a=1&where=a=2", "serach=x", "error=%ff", "a;b", "limit=0",
	} {
		f.Add(seed)
	}
	list := new(Door).listRoutes()[0]
	f.Fuzz(func(t *testing.T, raw string) {
		r := &http.Request{URL: &url.URL{RawQuery: raw}}
		var request protocol.ListRequest
		err := list.checkQuery(r)
		if err == nil {
			request, err = listRequest(r.URL.Query())
		}
		wantCallersFault(t, err)
		if err != nil {
			return
		}
		for name := range r.URL.Query() {
			others := r.URL.Query()
			others.Del(name)
			without, _ := listRequest(others)
			mayBeDefault := slices.Contains([]string{"limit", "cursor", "texts", "asking", "uncompensated", "held", "roots"}, name)
			if !mayBeDefault && schemas.JSON(without) == schemas.JSON(request) {
				t.Fatalf("%s has no effect", name)
			}
		}
	})
}

func FuzzEventID(f *testing.F) {
	for _, seed := range []string{"", "a1-20-3", "A1-20-3", "a1-020-3", "1-2-3 ", "1-2--3", "1-18446744073709551616-0", "1-2"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, id string) {
		place, err := follow.ParsePlace(id)
		wantCallersFault(t, err)
		if err == nil && id != "" && place.String() != id || (err != nil || id == "") && place != (follow.Place{}) {
			t.Fatalf("it is read as %+v, %v", place, err)
		}
	})
}

func FuzzWatchPath(f *testing.F) {
	key := []byte("secret")
	issued := pass{run: "r", started: 1, until: 1 << 60}
	valid, expired := issued.path(key), pass{run: "r", started: 1, until: 2}.path(key)
	for _, seed := range []string{valid, expired, valid + "=", strings.Replace(valid, "/1.", "/01.", 1), issued.path([]byte("another")), watchPrefix} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, path string) {
		d := &Door{Front: &front.Front{Service: &service.Service{Clock: clock.New(nil)}}}
		d.watchKey.Store(&watchKey{key, time.Now()})
		p, err := d.readPass(&http.Request{URL: &url.URL{Path: path}})
		if (err == nil) != (path == valid) || err == nil && p != issued {
			t.Fatalf("it is read as %+v, %v", p, err)
		}
	})
}
