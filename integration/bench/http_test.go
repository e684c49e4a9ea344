//go:build linux

package bench

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/stagebell/stagebell/integration/internal/rig"
	"github.com/stagebell/stagebell/schemas"
)

// BenchmarkHTTP carries out four-stage runs through each door in turn, and decodes and checks each result.
func BenchmarkHTTP(b *testing.B) {
	address := rig.Address(b)
	s := on(b, rig.Embedded(b, b.TempDir(), "--http", address))
	browser := &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: inFlight}}
	defer browser.CloseIdleConnections()
	byHTTP := func(int) error {
		input := noise()
		body := schemas.JSON(map[string]string{"machine": "pipeline", "input": input})
		reply, err := browser.Post("http://"+address+"/v1/runs?wait=1m", "application/json", strings.NewReader(body))
		if err != nil {
			return err
		}
		defer reply.Body.Close()
		var run schemas.Run
		data, err := io.ReadAll(reply.Body)
		if err == nil && (json.Unmarshal(data, &run) != nil || run.Output == nil || *run.Output != input) {
			err = fmt.Errorf("a wrong result: %s", data)
		}
		return err
	}
	s.rateFor(time.Second, byHTTP) // which opens the connections
	var client, web, ratios []float64
	for round := range 6 {
		var c, w float64
		if round%2 == 0 {
			c, w = s.rateFor(3*time.Second, s.pipeline), s.rateFor(3*time.Second, byHTTP)
		} else {
			w, c = s.rateFor(3*time.Second, byHTTP), s.rateFor(3*time.Second, s.pipeline)
		}
		client, web, ratios = append(client, c), append(web, w), append(ratios, w/c)
	}
	b.ReportMetric(median(client), "client-runs/s")
	b.ReportMetric(median(web), "http-runs/s")
	b.ReportMetric(median(ratios), "http/client")
	b.ReportMetric(s.p50(200, s.pipeline), "client-ms")
	b.ReportMetric(s.p50(200, byHTTP), "http-ms")
}
