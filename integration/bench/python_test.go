//go:build linux

package bench

import (
	"crypto/rand"
	"encoding/base64"
	"fmt"
	"io"
	"strconv"
	"strings"
	"testing"

	"github.com/stagebell/stagebell/client"
	"github.com/stagebell/stagebell/integration/internal/rig"
)

// BenchmarkPythonClient gives the same jobs to the Go client, to Python's http.client and to the package's two clients,
// in turn. Each figure is the time for all runs, divided by their number.
func BenchmarkPythonClient(b *testing.B) {
	for _, job := range []struct {
		name               string
		size, runs, atOnce int
	}{{"small", 256, 300, 1}, {"many", 256, 1280, 64}, {"large", 4 << 20, 3, 1}, {"file", 64 << 20, 1, 1}} {
		b.Run(job.name, func(b *testing.B) {
			s, random := newServed(b), make([]byte, job.size)
			_, _ = rand.Read(random) // it never fails
			text := base64.RawURLEncoding.EncodeToString(random)[:job.size]
			args := strings.Fields(fmt.Sprintln(job.size, job.runs, job.atOnce))
			inGo := func(int) error { return s.run(client.Start{Machine: "pipeline", Input: text}, text) }
			if job.name == "file" {
				args = append(args, rig.Write(b, b.TempDir(), "file", text))
				inGo = func(int) error {
					return s.run(client.Start{Machine: "copy", Files: map[string]io.Reader{"from": strings.NewReader(text)}}, strconv.Itoa(job.size))
				}
			}
			millis := map[string][]float64{}
			for range 3 {
				millis["go"] = append(millis["go"], 1000/s.rate(job.runs, job.atOnce, inGo))
				for _, kind := range []string{"bare", "plain", "async"} {
					out := rig.Python(b, append([]string{"integration/bench/testdata/clients.py", s.address, kind}, args...)...).Output(b)
					millis[kind] = append(millis[kind], must(strconv.ParseFloat(out, 64))(b))
				}
			}
			for kind, samples := range millis {
				b.ReportMetric(median(samples), kind+"-ms")
			}
		})
	}
}
