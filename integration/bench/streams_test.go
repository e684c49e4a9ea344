//go:build linux

package bench

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"net"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stagebell/stagebell/client"
)

// BenchmarkStreams follows each of 10,000 parked runs over HTTP, and compares that mesh, in turns, with one that has the
// same runs and no readers. Then every run is answered, and every stream must end.
func BenchmarkStreams(b *testing.B) {
	const streams, turns, runs = 10_000, 9, 3000
	followed, plain := newServed(b), newStage(b)
	for _, s := range []*stage{followed.stage, plain} {
		s.rate(streams, inFlight, s.park("p"))
	}
	until := func(lines *bufio.Reader, event string) error {
		for {
			line, err := lines.ReadString('\n')
			if err != nil || strings.HasPrefix(line, "event: "+event) {
				return err
			}
		}
	}
	before, readers := followed.memoryMB("VmRSS"), make([]*bufio.Reader, streams)
	b.ReportMetric(followed.rate(streams, 64, func(i int) error {
		conn, err := net.Dial("tcp", followed.address)
		if err != nil {
			return err
		}
		b.Cleanup(func() { conn.Close() })
		_, err = io.WriteString(conn, fmt.Sprintf("GET /v1/runs/p%d/events HTTP/1.1\r\nHost: %s\r\n\r\n", i, followed.address))
		readers[i] = bufio.NewReaderSize(conn, 512)
		return errors.Join(err, conn.SetReadDeadline(time.Now().Add(10*time.Minute)), until(readers[i], "waiting"))
	}), "opened/s")
	const kilobytes = 1024.0 * 1024 / 1000
	b.ReportMetric((followed.memoryMB("VmRSS")-before)*kilobytes/streams, "KB/stream")

	var speed, cpu []float64
	for turn := range turns {
		var rates, seconds [2]float64
		for i := range 2 {
			side := (turn + i) % 2
			s := []*stage{followed.stage, plain}[side]
			began := s.cpuSeconds()
			rates[side] = s.rate(runs, inFlight, s.pipeline)
			seconds[side] = s.cpuSeconds() - began
		}
		speed, cpu = append(speed, rates[0]/rates[1]), append(cpu, seconds[0]/seconds[1])
	}
	b.ReportMetric(median(speed), "followed/plain")
	b.ReportMetric(median(cpu), "cpu-followed/plain")
	b.ReportMetric((followed.memoryMB("VmRSS")-plain.memoryMB("VmRSS"))*kilobytes/streams, "KB/stream-under-load")

	b.ReportMetric(followed.rate(streams, inFlight, func(i int) error {
		answer := client.Answer{Run: "p" + strconv.Itoa(i), Text: map[string]string{"reply": "yes"}}
		return errors.Join(followed.Answer(followed.ctx, answer), until(readers[i], "completed"))
	}), "ended/s")
}
