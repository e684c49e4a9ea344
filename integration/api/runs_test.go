//go:build unix

package api

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"mime/multipart"
	"reflect"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/stagebell/stagebell/integration/internal/rig"
	"github.com/stagebell/stagebell/schemas"
	"github.com/stagebell/stagebell/stageworker"
)

func TestARunIsStartedAnsweredAndPurged(t *testing.T) {
	onLeaderAndStandby(t, func(t *testing.T, s *site) {
		const start = `{"machine": "claim", "id": "c", "input": "a kettle"}`
		first := s.do("POST /v1/runs?wait=1m", start)
		asking := first.is(201, "waiting in explain")
		if first.header.Get("Location") != "/v1/runs/c" || asking.Input != "a kettle" || asking.Waiting[0].From != schemas.FromSubmitter || asking.Watch != "" {
			t.Errorf("got %v and %s", first.header, first.body)
		}
		s.do("POST /v1/runs", start).is(200, "waiting in explain")
		s.do("POST /v1/runs", `{"machine": "claim", "id": "c"}`).refused(409, schemas.CodeRefused, "exists already")
		s.do("DELETE /v1/runs/c", "").refused(409, schemas.CodeRefused, "cancel it first")
		if found := decoded[schemas.Page[schemas.Summary]](s.do("GET /v1/runs?asking", "").want(200)); len(found.Items) != 1 {
			t.Errorf("the runs that ask are %+v", found)
		}
		for path, want := range map[string]string{"/inbox": "Why?", "/runs/c": "the submitter"} {
			if page := s.do("GET "+path, "").want(200).body; !strings.Contains(page, want) || !strings.Contains(page, "/runs/c/answer") {
				t.Errorf("%s lacks %q, or the form: %s", path, want, page)
			}
		}
		s.do("POST /v1/runs/c/answer", `{"context": {"reason": "x"}, "visit": 99}`).refused(409, schemas.CodeRefused, "visit 99")
		for range 2 {
			s.do("POST /v1/runs/c/answer?wait=1m", `{"context": {"reason": "dented"}, "who": "the desk"}`, "Idempotency-Key", "k").is(200, "waiting in decide")
		}
		s.do("POST /v1/runs/c/answer?wait=1m", `{"context": {"verdict": "pay"}}`).is(200, "completed in done: dented: pay")

		var events []schemas.Event
		for cursor := ""; ; {
			page := decoded[schemas.Page[schemas.Event]](s.do("GET /v1/runs/c/history?limit=3&cursor="+cursor, "").want(200))
			if events, cursor = append(events, page.Items...), page.Next; cursor == "" || len(page.Items) != 3 {
				break
			}
		}
		var lines string
		for _, e := range events {
			lines += schemas.JSON(e) + "\n"
		}
		if want := s.Stagebell("history", "c", "--json").Output(t); lines != want || strings.Count(lines, `"who":"the desk"`) != 1 {
			t.Errorf("the history is\n%s\nand the command prints\n%s", lines, want)
		}
		s.do("DELETE /v1/runs/c", "").want(204)
		s.do("GET /v1/runs/c", "").refused(404, schemas.CodeNotFound, "no run")
		s.do("DELETE /v1/runs/c", "").refused(404, schemas.CodeNotFound, "no run")
	})
}

func TestAWaitEndsWithAParentWaitingOnceItsChildAsks(t *testing.T) {
	onLeaderAndStandby(t, func(_ *testing.T, s *site) {
		for range 30 {
			s.do("POST /v1/runs?wait=1m", `{"machine": "broker"}`).is(201, "waiting in pass")
		}
	})
}

func TestRunsAreCancelledRetriedAndForked(t *testing.T) {
	onLeaderAndStandby(t, func(t *testing.T, s *site) {
		s.do("POST /v1/runs?wait=200ms", `{"machine": "nap", "id": "n"}`).is(201, "waiting in sleep")
		s.do("POST /v1/runs/n/cancel?wait=1m", "").is(200, "cancelled in sleep")
		failed := s.do("POST /v1/runs?wait=1m", `{"machine": "inspect", "id": "i"}`).is(201, "failed in look")
		for range 2 {
			body := fmt.Sprintf(`{"context": {"word": "good"}, "failed": %s}`, schemas.JSON(failed.Updated))
			s.do("POST /v1/runs/i/retry?wait=1m", body).is(200, "completed in done: good")
		}
		for _, status := range []int{201, 200} {
			r := s.do("POST /v1/runs/i/fork?wait=1m", `{"at": "look", "context": {"word": "so good"}}`, "Idempotency-Key", "f")
			if fork := r.is(status, "completed in done: so good"); fork.ID == "i" || r.header.Get("Location") != "/v1/runs/"+fork.ID {
				t.Errorf("the fork is %s, at %s", fork.ID, r.header.Get("Location"))
			}
		}
	})
}

func TestAReplyIsWhatShowPrints(t *testing.T) {
	onLeaderAndStandby(t, func(t *testing.T, s *site) {
		serveParrot(s, stageworker.New(s.Conn(), stageworker.Config{}))
		long := strings.Repeat("long \" ", 300_000)
		for id, start := range map[string]string{
			"costly": `"machine": "talk", "input": "hello"`,
			"large":  fmt.Sprintf(`"machine": "keep", "input": %q, "context": {"text": %[1]q, "rows": [%[1]q, {"<": 9007199254740993}]}`, long),
			"exact":  `"machine": "keep", "input": {"n": 9007199254740993}, "context": {"count": 9007199254740993, "rows": [-9223372036854775807]}`,
		} {
			started := s.do("POST /v1/runs?wait=1m", fmt.Sprintf(`{"id": %q, %s}`, id, start)).want(201).body
			if got, want := s.do("GET /v1/runs/"+id, "").body, s.Stagebell("show", id, "--json").Output(t); got != want || started != want {
				t.Errorf("the start gives\n%.600s\nand a look\n%.600s\nand show\n%.600s", started, got, want)
			}
		}
		for id, wants := range map[string][]string{
			"costly": {`"stages":[`},
			"large":  {fmt.Sprintf(`"text":%q`, long)},
			"exact":  {`"count":9007199254740993`, `[-9223372036854775807]`, `"input":"{\"n\":9007199254740993}"`},
		} {
			for _, want := range wants {
				if got := s.do("GET /v1/runs/"+id, "").body; !strings.Contains(got, want) {
					t.Errorf("%.100s is not in %.600s", want, got)
				}
			}
		}
	})
}

// serveParrot serves an agent that says all that its thread has told it.
func serveParrot(s *site, worker *stageworker.Worker) {
	worker.Handle("parrot", func(_ context.Context, call *stageworker.Call) (stageworker.Result, error) {
		said, _ := call.Input()
		entries, err := call.Recall("words", 10)
		if err == nil {
			err = call.Remember("words", said, "")
		}
		for _, e := range slices.Backward(entries) {
			said = e.Input + " " + said
		}
		return stageworker.Result{Output: said}, errors.Join(err, call.Spend(schemas.Usage{Requests: 1, InputTokens: 3}))
	})
	var running sync.WaitGroup
	running.Go(func() { _ = worker.Run(s.ctx) })
	s.t.Cleanup(func() {
		worker.Abort()
		running.Wait()
	})
}

func TestAHistoryHasItsLargeValuesInPagesOfBoundedSize(t *testing.T) {
	onLeaderAndStandby(t, func(t *testing.T, s *site) {
		large := strings.Repeat("x", 5<<20)
		s.post("/v1/runs?wait=1m", "run", `{"machine": "claim", "id": "c"}`).want(201)
		s.post("/v1/runs/c/answer", "reason", large).want(200)
		s.post("/v1/runs/c/answer", "verdict", large).want(200)
		var lines string
		pages := 0
		for cursor := ""; pages == 0 || cursor != ""; pages++ {
			page := decoded[schemas.Page[schemas.Event]](s.do("GET /v1/runs/c/history?cursor="+cursor, "").want(200))
			for _, e := range page.Items {
				lines += schemas.JSON(e) + "\n"
			}
			cursor = page.Next
		}
		if want := s.Stagebell("history", "c", "--json").Output(t); lines != want || pages != 2 {
			t.Errorf("%d pages have %d bytes, and the command prints %d", pages, len(lines), len(want))
		}
	})
}

func TestOneKeyStartsOneRun(t *testing.T) {
	onLeaderAndStandby(t, func(t *testing.T, s *site) {
		replies, errs := make([]reply, 20), make([]error, 20)
		var sending sync.WaitGroup
		for i := range replies {
			key := []string{"order 7/é", `"order 7/é"`}[i%2]
			sending.Go(func() {
				replies[i], errs[i] = s.send("POST /v1/runs?wait=1m", strings.NewReader(`{"machine": "shout", "input": "once"}`), "Idempotency-Key", key)
			})
		}
		sending.Wait()
		statuses, ids := map[int]int{}, map[string]bool{}
		for i, r := range replies {
			statuses[must(r, errs[i])(t).status]++
			ids[decoded[run](r).ID] = true
		}
		if statuses[201] != 1 || statuses[200] != 19 || len(ids) != 1 {
			t.Errorf("got the statuses %v, and the runs %v", statuses, ids)
		}
		s.do("POST /v1/runs", `{"machine": "shout", "input": "twice"}`, "Idempotency-Key", "order 7/é").refused(409, schemas.CodeRefused, "another input")
	})
}

// form returns a multipart body of names and values in turn, and its type.
func form(parts ...string) (body, media string) {
	var data bytes.Buffer
	w := multipart.NewWriter(&data)
	for i := 0; i < len(parts); i += 2 {
		part, _ := w.CreateFormFile(parts[i], "file")
		_, _ = io.WriteString(part, parts[i+1])
	}
	_ = w.Close()
	return data.String(), w.FormDataContentType()
}

func (c caller) post(path string, parts ...string) reply {
	c.t.Helper()
	body, media := form(parts...)
	return c.do("POST "+path, body, "Content-Type", media)
}

func noise(size int) string {
	data := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{}).Read(data)
	return string(data)
}

func TestFilesGoInAsPartsAndComeOutAsTheyWere(t *testing.T) {
	onLeaderAndStandby(t, func(t *testing.T, s *site) {
		const page = "<script>alert(1)</script>\r\n"
		scan := noise(9<<20 + 1) // more than JSON may have
		for _, status := range []int{201, 200} {
			s.post("/v1/runs", "text", page, "run", `{"machine": "keep", "id": "k", "input": "out", "context": {"size": "large"}}`,
				"scan", scan, "count", "9007199254740993", "rows", `["a", 1]`).is(status, "completed in done: out")
		}
		for path, want := range map[string]string{
			"fields/scan": scan, "fields/text": page, "fields/count": "9007199254740993", "fields/rows": `["a",1]`, "fields/size": "large", "output": "out",
		} {
			r := s.do("GET /v1/runs/k/"+path, "").want(200)
			h := r.header
			if r.body != want || !strings.HasPrefix(h.Get("Content-Disposition"), "attachment") || h.Get("X-Content-Type-Options") != "nosniff" ||
				!strings.Contains(h.Get("Content-Security-Policy"), "sandbox") || h.Get("Content-Type") != "application/octet-stream" {
				t.Errorf("%s is %.40q, with %v", path, r.body, h)
			}
		}
		s.do("GET /v1/runs/k/fields/inner", "").refused(404, schemas.CodeNotFound, "no value")
		s.do("POST /v1/runs", `{"machine": "nap", "id": "n"}`).want(201)
		s.post("/v1/runs/n/answer?wait=1d", "alarm", "ring").is(200, "completed in done: ring")

		long := strings.Repeat("0123456789", 100_000)
		s.post("/v1/runs", "scan", scan, "count", "7", "text", long, "run", `{"machine": "keep", "id": "last"}`).want(201)
		encoded, media := form("run", `{"machine": "keep", "id": "mail"}`, "scan", "/wA=\r\n")
		encoded = strings.Replace(encoded, "\r\n\r\n/wA=", "\r\nContent-Transfer-Encoding: base64\r\n\r\n/wA=", 1)
		s.do("POST /v1/runs", encoded, "Content-Type", media).want(201)
		for path, want := range map[string]string{"last/fields/scan": scan, "last/fields/count": "7", "last/fields/text": long, "mail/fields/scan": "\xff\x00"} {
			if got := s.do("GET /v1/runs/"+path, "").body; got != want {
				t.Errorf("%s has %d bytes: %.40q", path, len(got), got)
			}
		}
	})
}

func TestAListIsFilteredAndPaged(t *testing.T) {
	t.Parallel()
	s := open(t)
	s.Stagebell("apply", rig.Write(t, t.TempDir(), "tag.yaml",
		"fsm: { name: tag, initialState: done, context: { shop: { type: string, input: true, index: true } }, states: { done: { terminal: true } } }")).Output(t)
	for i, shop := range []string{"a=b c", "x", "a=b c"} {
		s.do("POST /v1/runs", fmt.Sprintf(`{"machine": "tag", "id": "t%d", "input": "Word%[1]d", "thread": "th%[1]d", "context": {"shop": %q}}`, i, shop)).want(201)
	}
	s.do("POST /v1/runs?wait=1m", `{"machine": "inspect", "id": "i"}`).want(201)
	for query, want := range map[string]string{
		"": "i t2 t1 t0", "machine=tag": "t2 t1 t0", "status=failed": "i", "state=look": "i", "thread=th1": "t1", "search=word2": "t2", "error=exit": "i",
		"where=shop%3Da%3Db+c": "t2 t0", "since=1h&roots=true&held=false": "i t2 t1 t0", "until=2020-01-01": "", "asking=true": "", "uncompensated": "",
		"since=2020-01-01T09:00:00.5+01:00": "i t2 t1 t0", "until=2020-01-01+09:00": "",
	} {
		var ids []string
		for cursor := ""; ; {
			page := decoded[schemas.Page[schemas.Summary]](s.do("GET /v1/runs?limit=1&cursor="+cursor+"&"+query, "").want(200))
			for _, row := range page.Items {
				ids = append(ids, row.ID)
			}
			if cursor = page.Next; cursor == "" || len(page.Items) > 1 {
				break
			}
		}
		if got := strings.Join(ids, " "); got != want {
			t.Errorf("%s lists %q, want %q", query, got, want)
		}
	}
}

func TestAMachineHasASchemaOfItsInputFields(t *testing.T) {
	onLeaderAndStandby(t, func(t *testing.T, s *site) {
		type machine struct {
			Name, Description string
			InputSchema       map[string]any
		}
		got := decoded[machine](s.do("GET /v1/machines/keep", "").want(200))
		want := decoded[machine](reply{t: t, body: `{"name": "keep", "description": "Keeps what it is given.", "inputSchema": {
			"type": "object", "additionalProperties": false, "properties": {
				"count": {"type": "integer", "description": "How many.", "default": 1}, "size": {"type": "string", "enum": ["small", "large"]},
				"rows": {"type": "array"}, "text": {"type": "string"}, "scan": {"type": "string", "contentMediaType": "application/octet-stream"}}}}`})
		if !reflect.DeepEqual(got, want) {
			t.Errorf("got %v, want %v", got, want)
		}
		page := decoded[schemas.Page[machine]](s.do("GET /v1/machines?cursor=picky&limit=2", "").want(200))
		if len(page.Items) != 2 || page.Items[1].Name != "shout" || page.Next != "talk" {
			t.Errorf("got %+v", page)
		}
		s.do("GET /v1/machines/kep", "").refused(404, schemas.CodeNotFound, "keep")
	})
}

func TestAWaitOnAStandbyOutlastsTheLeader(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.Mesh = rig.Single(t)
	leader := s.Coordinator(desk).Expect(rig.Leading)
	s.Coordinator("--http", s.address())
	var waited reply
	var err error
	var waiting sync.WaitGroup
	waiting.Go(func() {
		waited, err = s.send("POST /v1/runs?wait=80s", strings.NewReader(`{"machine": "nap", "id": "n"}`))
	})
	rig.Await(t, "the run", func() bool { return s.do("GET /v1/runs/n", "").status == 200 })
	leader.Kill()
	s.do("POST /v1/runs/n/answer", `{"context": {"alarm": "ring"}}`).want(200)
	waiting.Wait()
	must(waited, err)(t).is(201, "completed in done: ring")
}
