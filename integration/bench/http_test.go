//go:build linux

package bench

import (
	"crypto/rand"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stagebell/stagebell/schemas"
)

// BenchmarkHTTP carries out four-stage runs through each door in turn, and decodes and checks each result.
func BenchmarkHTTP(b *testing.B) {
	s := newServed(b)
	browser := &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: inFlight}}
	defer browser.CloseIdleConnections()
	byHTTP := func(int) error {
		input := noise()
		body := schemas.JSON(map[string]string{"machine": "pipeline", "input": input})
		reply, err := browser.Post("http://"+s.address+"/v1/runs?wait=1m", "application/json", strings.NewReader(body))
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

// BenchmarkDoors carries out the same runs through /v1, MCP's newest revision and A2A's JSON-RPC, and checks each result.
func BenchmarkDoors(b *testing.B) {
	s := newServed(b, "--offer", "pipeline")
	browser := &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: inFlight}}
	defer browser.CloseIdleConnections()
	// In a body and in what its reply must hold, INPUT stands for the input, and ID for an id.
	door := func(path, body, want string, headers ...string) func(int) error {
		return func(int) error {
			fill := strings.NewReplacer(`"INPUT"`, schemas.JSON(noise()), "ID", rand.Text()).Replace
			request, _ := http.NewRequest(http.MethodPost, "http://"+s.address+path, strings.NewReader(fill(body)))
			for header := range slices.Chunk(append([]string{"Content-Type", "application/json"}, headers...), 2) {
				request.Header.Set(header[0], header[1])
			}
			reply, err := browser.Do(request)
			if err != nil {
				return err
			}
			defer reply.Body.Close()
			data, err := io.ReadAll(reply.Body)
			if err == nil && !strings.Contains(string(data), fill(want)) {
				err = fmt.Errorf("a wrong result: %s", data)
			}
			return err
		}
	}
	names := []string{"v1", "mcp", "a2a"}
	doors := []func(int) error{
		door("/v1/runs?wait=1m", `{"machine": "pipeline", "input": "INPUT"}`, `"output":"INPUT"`),
		door("/mcp", mcpCall("pipeline", `{"input": "INPUT"}`), `"output":"INPUT"`, mcpHeaders("pipeline")...),
		door("/a2a/pipeline", a2aMessage("ID", `{"text": "INPUT"}`), `"text":"INPUT"`, a2aHeaders...),
	}
	s.rateFor(time.Second, doors[0]) // which opens the connections
	rates, ratios := make([][]float64, len(doors)), make([][]float64, len(doors))
	for round := range 6 {
		for turn := range doors {
			i := (round + turn) % len(doors)
			rates[i] = append(rates[i], s.rateFor(time.Second, doors[i]))
		}
		for i := range doors {
			ratios[i] = append(ratios[i], rates[i][round]/rates[0][round])
		}
	}
	for i, name := range names {
		b.ReportMetric(median(rates[i]), name+"-runs/s")
		b.ReportMetric(s.p50(200, doors[i]), name+"-ms")
		if i > 0 {
			b.ReportMetric(median(ratios[i]), name+"/v1")
		}
	}
}
