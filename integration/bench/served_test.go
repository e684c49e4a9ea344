//go:build linux

package bench

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"testing"

	"github.com/stagebell/stagebell/client"
	"github.com/stagebell/stagebell/integration/internal/rig"
	"github.com/stagebell/stagebell/internal/codec"
)

// served is a stage with the HTTP API and the web page.
type served struct {
	*stage
	address string
}

// newServed takes further arguments of serve.
func newServed(b *testing.B, args ...string) *served {
	address := rig.Address(b)
	return &served{on(b, rig.Embedded(b, b.TempDir(), append([]string{"--http", address}, args...)...)), address}
}

// age has every ended run leave the bucket, as on a busy mesh it does within seconds. An erasure trims all before its mark.
func (s *stage) age() {
	s.check(s.run(client.Start{Machine: "one", ID: "mark", Input: payload}, payload))
	s.check(s.Purge(s.ctx, "mark"))
	s.check(s.AwaitErased(s.ctx))
}

// timed reports the time of a job.
func (s *stage) timed(what string, job func() error) {
	s.b.Helper()
	s.b.ReportMetric(s.millis(job), what+"-ms")
}

// counted reports the time of a job, which must come to a count.
func (s *stage) counted(what string, want int, job func() int) {
	s.b.Helper()
	s.timed(what, func() error {
		if got := job(); got != want {
			return fmt.Errorf("%s: got %d, want %d", what, got, want)
		}
		return nil
	})
}

// prints returns a job that runs a command, and counts a text in its output.
func (s *stage) prints(text string, args ...string) func() int {
	return func() int { return strings.Count(s.Stagebell(args...).Output(s.b), text) }
}

// yields returns a job that counts what an iterator of the client gives.
func yields[T any](s *stage, items func(func(T, error) bool)) func() int {
	return func() (n int) {
		for _, err := range items {
			s.check(err)
			n++
		}
		return n
	}
}

// send returns the body of a reply that is no error. Headers are names and values in turn.
func (s *served) send(method, path, body string, headers ...string) string {
	s.b.Helper()
	request := must(http.NewRequestWithContext(s.ctx, method, "http://"+s.address+path, strings.NewReader(body)))(s.b)
	for i := 0; i < len(headers); i += 2 {
		request.Header.Set(headers[i], headers[i+1])
	}
	reply, err := http.DefaultClient.Do(request)
	s.check(err)
	defer reply.Body.Close()
	text := string(must(io.ReadAll(reply.Body))(s.b))
	if reply.StatusCode >= http.StatusMultipleChoices {
		s.b.Fatalf("%s: %s: %s", path, reply.Status, codec.Cut(text, 500))
	}
	return text
}

// shows returns a job that counts a text in the reply to a GET.
func (s *served) shows(text, path string) func() int {
	return func() int { return strings.Count(s.send(http.MethodGet, path, ""), text) }
}

// pages returns a job that counts the items of a listing of the API, to its end. The path ends in ? or &.
func (s *served) pages(path string) func() int {
	return func() (n int) {
		for cursor := ""; ; {
			var page struct {
				Items []json.RawMessage
				Next  string
			}
			s.check(json.Unmarshal([]byte(s.send(http.MethodGet, path+"limit=1000"+cursor, "")), &page))
			if n += len(page.Items); page.Next == "" {
				return n
			}
			cursor = "&cursor=" + url.QueryEscape(page.Next)
		}
	}
}

// inPython reports the time that the Python client, c, takes to give all of an iterator's items.
func (s *served) inPython(what string, want int, items string) {
	s.b.Helper()
	const script = `import stagebell, time
c, began = stagebell.Client("http://%s"), time.perf_counter()
print(sum(1 for _ in %s), (time.perf_counter() - began) * 1000)`
	var got int
	var millis float64
	must(fmt.Sscan(rig.Python(s.b, "-c", fmt.Sprintf(script, s.address, items)).Output(s.b), &got, &millis))(s.b)
	if got != want {
		s.b.Fatalf("%s: got %d, want %d", what, got, want)
	}
	s.b.ReportMetric(millis, what+"-ms")
}
