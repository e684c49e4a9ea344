//go:build unix

package api

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stagebell/stagebell/integration/internal/rig"
	"github.com/stagebell/stagebell/schemas"
)

const (
	invalid  = schemas.CodeInvalid
	notFound = schemas.CodeNotFound
	refused  = schemas.CodeRefused
)

func TestABadRequestIsToldWhyAndChangesNothing(t *testing.T) {
	t.Parallel()
	s := open(t)
	keep := func(context string) string { return `{"machine": "keep", "context": {` + context + `}}` }
	nested := func(n int) string { return strings.Repeat("[", n) + strings.Repeat("]", n) }
	for _, c := range []struct {
		line, body string
		status     int
		code       schemas.Code
		cause      string
	}{
		{"POST /v1/runs", "", 400, invalid, "name what to start"},
		{"POST /v1/runs", "machine=keep", 400, invalid, "not the JSON"},
		{"POST /v1/runs", `{"machine": "keep"`, 400, invalid, "cut short"},
		{"POST /v1/runs", `{"machine": "keep"} {}`, 400, invalid, "more after"},
		{"POST /v1/runs", `[]`, 400, invalid, "must be a JSON object"},
		{"POST /v1/runs", `{"machine": 7}`, 400, invalid, "machine must be a string"},
		{"POST /v1/runs", `{"machine": "keep", "contxt": {}}`, 400, invalid, "contxt"},
		{"POST /v1/runs", `{"machine": "keep", "context": []}`, 400, invalid, "context must be an object"},
		{"POST /v1/runs", "{\"machine\": \"keep\", \"input\": \"\xff\"}", 400, invalid, "UTF-8"},
		{"POST /v1/runs", `{"machine": "keep", "id": "a.b >"}`, 400, invalid, "run id"},
		{"POST /v1/runs", `{"machine": "keep", "priority": "now"}`, 400, invalid, "priority"},
		{"POST /v1/runs", `{"machine": "kep"}`, 404, notFound, "keep"},
		{"POST /v1/runs", keep(`"count": "many"`), 409, refused, "count"},
		{"POST /v1/runs", keep(`"inner": "x"`), 409, refused, "input: true"},
		{"POST /v1/runs", keep(`"count": 123456789012345678901234567891`), 400, invalid, "64 bits"},
		{"POST /v1/runs", keep(`"rows": ` + nested(101)), 400, invalid, "100 levels"},
		{"POST /v1/runs", `{"machine": "keep", "input": ` + nested(102) + "}", 400, invalid, "100 levels"},
		{"POST /v1/runs", keep(`"rows": ` + nested(1<<20)), 400, invalid, "depth"},
		{"POST /v1/runs", keep(`"rows": [` + strings.Repeat("{},", 1<<20) + "{}]"), 413, invalid, "too many items"},
		{"POST /v1/runs?wait=30", keep(""), 400, invalid, "30s"},
		{"POST /v1/runs?wait=-1s", keep(""), 400, invalid, "30s"},
		{"POST /v1/runs?wait=2d", keep(""), 400, invalid, "at most 1d"},
		{"POST /v1/runs?wiat=1s", keep(""), 400, invalid, "it takes wait"},
		{"POST /v1/runs/none/answer", `{"context": {"a": 1}}`, 404, notFound, "no run"},
		{"POST /v1/runs/none/answer", `{"visit": 1.5}`, 400, invalid, "visit must be a whole number"},
		{"POST /v1/runs/none/cancel", "", 404, notFound, "no run"},
		{"POST /v1/runs/none/fork", "{}", 400, invalid, "state to fork at"},
		{"GET /v1/runs/a%2Eb%20%3E", "", 400, invalid, "run id"},
		{"GET /v1/runs/" + strings.Repeat("x", 10_000), "", 400, invalid, "longer than"},
		{"GET /v1/runs?stat=failed", "", 400, invalid, "status"},
		{"GET /v1/runs?status=done", "", 400, invalid, "completed"},
		{"GET /v1/runs?status=failed&status=waiting", "", 400, invalid, "twice"},
		{"GET /v1/runs?thread=", "", 400, invalid, "every run"},
		{"GET /v1/runs?thread=%ff", "", 400, invalid, "UTF-8"},
		{"GET /v1/runs?thread=a;state=b", "", 400, invalid, "query"},
		{"GET /v1/runs?since=yesterday", "", 400, invalid, "2h"},
		{"GET /v1/runs?since=", "", 400, invalid, "2h"},
		{"GET /v1/runs?where=shop", "", 400, invalid, "FIELD=VALUE"},
		{"GET /v1/runs?asking=perhaps", "", 400, invalid, "true or false"},
		{"GET /v1/runs?limit=0", "", 400, invalid, "from 1"},
		{"GET /v1/runs?cursor=x", "", 400, invalid, "cursor"},
		{"PUT /v1/runs", "", 405, invalid, "POST, GET"},
		{"GET /v1/rums", "", 404, notFound, "nothing at this path"},
	} {
		s.do(c.line, c.body).refused(c.status, c.code, c.cause)
	}
	s.do("POST /v1/runs", keep(""), "Idempotency-Key", `""`).refused(400, invalid, "not empty")
	s.do("POST /v1/runs", keep(""), "Content-Encoding", "gzip").refused(415, invalid, "compressed")
	s.do("POST /v1/runs", keep(""), "Origin", "https://shop.example").refused(403, refused, "other sites")
	s.do("POST /v1/runs", keep(""), "Sec-Fetch-Site", "cross-site").refused(403, refused, "other sites")
	s.do("POST /v1/runs", keep(""), "Host", "shop.example").refused(403, refused, "--http-host")

	s.post("/v1/runs", "text", "a").refused(400, invalid, "the part run")
	s.post("/v1/runs", "run", keep(`"text": "a"`), "text", "b").refused(400, invalid, "text is given twice")
	s.post("/v1/runs", "text", "b", "run", keep(`"text": "a"`)).refused(400, invalid, "text is given twice")
	s.post("/v1/runs", "run", keep(""), "run", keep("")).refused(400, invalid, "run is given twice")
	s.post("/v1/runs", "run", keep(""), "a b", "").refused(400, invalid, "name of a part")
	s.post("/v1/runs", "run", keep(""), "text", "\xff").refused(409, refused, "UTF-8")
	fields := schemas.Fields{}
	for i := range 10_001 {
		fields[fmt.Sprint("f", i)] = i
	}
	s.do("POST /v1/runs", `{"machine": "keep", "context": `+schemas.JSON(fields)+"}").refused(413, invalid, "10000")
	many := []string{"run", keep("")}
	for i := range 1000 {
		many = append(many, fmt.Sprint("f", i), "")
	}
	s.post("/v1/runs", many...).refused(413, invalid, "1000")
	whole, media := form("run", keep(""), "scan", noise(1<<20), "text", "last")
	for _, cut := range []int{0, 10, 1 << 19, strings.LastIndex(whole, "Content-Disposition") + 5, len(whole) - 4} {
		s.do("POST /v1/runs", whole[:cut], "Content-Type", media).refused(400, invalid, "cannot be read")
	}
	if got := s.do("GET /v1/runs", "").body; got != `{"items":[]}`+"\n" {
		t.Errorf("there are runs: %s", got)
	}
}

// begin sends the head of a start whose body is to have some size, and the beginning of that.
func (s *site) begin(size int, media, beginning string) net.Conn {
	conn := must(net.Dial("tcp", s.address()))(s.t)
	s.t.Cleanup(func() { conn.Close() })
	_ = conn.SetDeadline(time.Now().Add(rig.Patience))
	must(fmt.Fprintf(conn, "POST /v1/runs HTTP/1.1\r\nHost: localhost\r\nContent-Type: %s\r\nContent-Length: %d\r\n\r\n%s", media, size, beginning))(s.t)
	return conn
}

func (s *site) replyOn(conn net.Conn) reply {
	s.t.Helper()
	response := must(http.ReadResponse(bufio.NewReader(conn), nil))(s.t) //nolint:bodyclose // with its connection
	return reply{s.t, "a start", response.StatusCode, response.Header, string(must(io.ReadAll(response.Body))(s.t))}
}

func TestALargeOrSlowBodyIsRefusedAndHoldsUpNobody(t *testing.T) {
	t.Parallel()
	s := open(t)
	s.replyOn(s.begin(8<<20+1, "application/json", "")).refused(413, invalid, "8.0 MiB")
	large, media := form("run", `{"machine": "kep"}`, "scan", noise(32<<20))
	for media, status := range map[string]int{"application/json": 413, media: 404} {
		conn := s.begin(len(large), media, "")
		must(io.WriteString(conn, large))(t) // as a client does that reads nothing until it has sent it all
		s.replyOn(conn).want(status)
	}

	var slow []net.Conn
	parts, media := form("run", `{"machine": "keep"}`, "scan", noise(10_000))
	for range 100 {
		slow = append(slow, s.begin(8<<20, "application/json", `{"machine": "keep"`), s.begin(len(parts), media, parts[:5000]))
	}
	full := `{"machine": "keep", "input": "` + strings.Repeat("x", 8<<20-32) + `"}`
	s.do("POST /v1/runs", full).want(201)
	for conn := range slices.Values(slow) {
		s.replyOn(conn).refused(408, invalid, "too slow")
	}
	if runs := decoded[schemas.Page[schemas.Summary]](s.do("GET /v1/runs", "")); len(runs.Items) != 1 {
		t.Errorf("there are %d runs", len(runs.Items))
	}
}
