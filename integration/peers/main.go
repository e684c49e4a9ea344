// Command peers measures Stagebell and other workflow engines on the "pipeline-4" workload.
// Use it through run.sh, which starts and stops the servers.
package main

import (
	"context"
	"encoding/json"
	"flag"
	"fmt"
	"log"
	"log/slog"
	"math"
	"net"
	"os"
	"strconv"
	"time"
)

// config is what run.sh tells a peer.
type config struct {
	peer          string
	variant, mode string
	addr, admin   string // the peer's server, if it has one
	endpoint      string // where that server calls this process back (Restate)
	dir           string // empty scratch directory
	pool          int    // pollers, connections or slots
}

// runFunc starts one pipeline and waits for its result.
type runFunc func(ctx context.Context, id, input string) (string, error)

var peers = map[string]func(context.Context, config) (runFunc, error){
	"stagebell":   openStagebell,
	"restate":     openRestate,
	"temporal":    openTemporal,
	"dbos":        openDBOS,
	"goworkflows": openGoWorkflows,
	"langgraph":   openLangGraph,
}

var quiet = slog.New(slog.NewTextHandler(os.Stderr, &slog.HandlerOptions{Level: slog.LevelError}))

func main() {
	log.SetFlags(0)
	if len(os.Args) < 2 || peers[os.Args[1]] == nil {
		log.Fatal("usage: peers stagebell|restate|temporal|dbos|goworkflows|langgraph [flags]")
	}
	c := config{peer: os.Args[1]}
	fs := flag.NewFlagSet(os.Args[1], flag.ExitOnError)
	fs.StringVar(&c.variant, "variant", "", "how stages run")
	fs.StringVar(&c.mode, "mode", "on", "fsync: on, off or memory")
	fs.StringVar(&c.addr, "addr", "", "server address")
	fs.StringVar(&c.admin, "admin", "", "server admin address")
	fs.StringVar(&c.endpoint, "endpoint", "127.0.0.1:0", "address of the service endpoint")
	fs.StringVar(&c.dir, "dir", "", "scratch directory")
	fs.IntVar(&c.pool, "pool", 4, "pollers or connections")
	inFlight := fs.Int("inflight", 256, "runs in flight")
	window := fs.Duration("window", 10*time.Second, "length of the throughput phase")
	launched := fs.Int64("launched", time.Now().UnixNano(), "when the server was launched, Unix ns")
	size := fs.Int("size", usualSize, "bytes of an input")
	var servers []int
	fs.Func("pid", "a server's process id; may be repeated", func(text string) error {
		pid, err := strconv.Atoi(text)
		servers = append(servers, pid)
		return err
	})
	probe := fs.Int("probe", 0, "only do this many sequential runs and print when they began and ended")
	parked := fs.Int("parked", 100_000, "runs in the variants park and wake")
	check(fs.Parse(os.Args[2:]))

	if c.variant == "park" || c.variant == "wake" {
		ctx, cancel := context.WithTimeout(context.Background(), 4*time.Minute)
		defer cancel()
		if c.variant == "park" {
			check(park(ctx, c, *parked, *inFlight, servers[0]))
		} else {
			check(wake(ctx, c, *parked, servers[0], time.Unix(0, *launched)))
		}
		return
	}

	ctx, cancel := context.WithTimeout(context.Background(), *window*3/2+time.Minute)
	defer cancel()
	run, err := peers[os.Args[1]](ctx, c)
	check(err)
	d := &driver{run: run, size: *size, roots: append(servers, os.Getpid())}
	check(d.once(ctx))
	cold := time.Since(time.Unix(0, *launched))

	if *probe > 0 {
		from := time.Now()
		for range *probe {
			check(d.once(ctx))
		}
		fmt.Printf("%.6f %.6f\n", float64(from.UnixNano())/1e9, float64(time.Now().UnixNano())/1e9)
		return
	}

	lat, err := d.latency(ctx, min(*window, 10*time.Second))
	check(err)
	load, err := d.throughput(ctx, *inFlight, *window)
	check(err)
	check(json.NewEncoder(os.Stdout).Encode(result{
		Peer: os.Args[1], Variant: c.variant, Fsync: c.mode,
		RunsPerS: round(load.runsPerS), RSSMB: round(load.peakMB),
		P50: ms(percentile(lat, 50)), P99: ms(percentile(lat, 99)), ColdStart: ms(cold),
		InFlight: *inFlight, CPU: math.Round(load.cpuMsPerRun*1000) / 1000, ForeignCPU: math.Round(load.foreignCPUPct),
	}))
}

type result struct {
	Peer      string  `json:"peer"`
	Variant   string  `json:"variant"`
	Fsync     string  `json:"fsync"`
	RunsPerS  float64 `json:"runs_per_s"`
	P50       float64 `json:"p50_ms"`
	P99       float64 `json:"p99_ms"`
	RSSMB     float64 `json:"rss_mb"`
	ColdStart float64 `json:"cold_start_ms"`

	InFlight   int     `json:"in_flight"`
	CPU        float64 `json:"cpu_ms_per_run"`
	ForeignCPU float64 `json:"foreign_cpu_pct"`
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

// untilReady retries f while a server starts, for about 20 s at most.
func untilReady(ctx context.Context, f func() error) (err error) {
	for end := time.Now().Add(20 * time.Second); time.Now().Before(end) && ctx.Err() == nil; {
		if err = f(); err == nil {
			return nil
		}
		time.Sleep(10 * time.Millisecond)
	}
	return fmt.Errorf("server not ready: %w", err)
}

func waitForPort(ctx context.Context, addr string) error {
	return untilReady(ctx, func() error {
		conn, err := net.DialTimeout("tcp", addr, time.Second)
		if err != nil {
			return err
		}
		return conn.Close()
	})
}
