//go:build unix

package applications

import (
	"encoding/csv"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/stagebell/stagebell/integration/internal/rig"
)

func TestTheDocumentPipelineIsSmall(t *testing.T) { checkSize(t, "documents", "scans", "model.py") }

func TestTheDocumentPipelinesDemo(t *testing.T) {
	t.Parallel()
	checkDemo(t, "documents")
}

// documents is the example on one `serve`.
type documents struct {
	*rig.Mesh
	model, serve *rig.Process
}

func newDocuments(t *testing.T, modelEnv ...string) documents {
	model, url := scriptedModel(t, example(t, "documents/model.py"), modelEnv...)
	address := rig.Address(t)
	command := rig.Stagebell(t, "serve", example(t, "documents"), "--listen", address, "--data", t.TempDir(), "--http", "off", "--lease", "2s")
	command.Env = []string{"MODEL_URL=" + url, "MODEL_KEY=none", "MODEL=", "SPARE_MODEL="}
	return documents{rig.At(t, "nats://"+address), model, command.Start(t, "serve").Expect(rig.Ready)}
}

// read lists the scans that the models have been sent since they were last started.
func (d documents) read() (scans []string) {
	for _, match := range regexp.MustCompile(` reads (\S+\.png)`).FindAllStringSubmatch(d.model.Log(), -1) {
		scans = append(scans, match[1])
	}
	return scans
}

func (d documents) runs(t *testing.T, filters ...string) []string {
	t.Helper()
	return regexp.MustCompile(`batch-\w+`).FindAllString(d.Stagebell(append([]string{"list"}, filters...)...).Output(t), -1)
}

func TestTheDocumentPipelineSurvivesCrashes(t *testing.T) {
	t.Parallel()
	d, sheet := newDocuments(t, "PACE=0.05"), filepath.Join(t.TempDir(), "invoices.csv")
	batch := d.Stagebell("batch", "invoice", example(t, "documents/scans"), "--folders", "customer", "--columns", "total", "--output", sheet)
	collect := func(status int) (totals string, runs map[string]string) {
		t.Helper()
		if r := batch.Try(t); r.Status != status {
			t.Fatalf("batch exits with %d, want %d\n%s", r.Status, status, r.Stderr)
		}
		rows, err := csv.NewReader(strings.NewReader(rig.Read(t, sheet))).ReadAll()
		if err != nil {
			t.Fatal(err)
		}
		runs = map[string]string{}
		for _, row := range rows[1:] {
			totals, runs[row[1]] = totals+row[2]+";", row[6]
		}
		return totals, runs
	}

	first := batch.Start(t, "batch")
	rig.Await(t, "a scan to be read", func() bool { return len(d.read()) > 2 })
	d.model.Signal(syscall.SIGSTOP) // so the crash finds some scans read, some being read, and some not begun
	var finished []string
	rig.Await(t, "a reading to be stored", func() bool {
		finished = append(d.runs(t, "--state", "done"), d.runs(t, "--state", "review")...)
		return len(finished) > 0
	})
	first.Kill()
	crash(d.model, d.serve)
	d.serve.Expect(rig.Ready)

	totals, runs := collect(3)
	if want := "492;;90;144.6;648;;76.8;21.9;"; totals != want {
		t.Errorf("before the review the totals are %s, want %s", totals, want)
	}
	again := d.read()
	if len(again) == 0 || slices.ContainsFunc(again, func(scan string) bool { return slices.Contains(finished, runs[scan]) }) {
		t.Errorf("after the crash the models read %v, and %v of %v had been read", again, finished, runs)
	}

	d.Stagebell("answer", runs["bakery/ovens.png"], "verdict=accept", "total=118.80").Output(t)
	crash(d.model, d.serve)
	d.serve.Expect(rig.Ready)
	d.Stagebell("answer", runs["cycles/chains.png"], "verdict=accept", "total=276").Output(t)
	if totals, _ = collect(0); totals != "492;276;90;144.6;648;118.8;76.8;21.9;" {
		t.Errorf("after the review the totals are %s", totals)
	}
	if all := d.runs(t); len(all) != 8 || len(d.read()) > 0 {
		t.Errorf("eight scans have the runs %v, and the review had the models read %v", all, d.read())
	}
}

func TestOneCustomersScansDoNotHoldUpAnothers(t *testing.T) {
	t.Parallel()
	const backlog, window = 24, 16
	d, scans := newDocuments(t, "PACE=0"), t.TempDir()
	for scan, copies := range map[string]int{"bakery/flour.png": backlog, "ferry/rope.png": 1} {
		folder := filepath.Join(scans, filepath.Dir(scan))
		if err := os.Mkdir(folder, 0o700); err != nil {
			t.Fatal(err)
		}
		for i := range copies {
			rig.Write(t, folder, fmt.Sprint(i, ".png"), rig.Read(t, example(t, "documents/scans/"+scan)))
		}
	}
	d.Stagebell("pause", "reader").Output(t)
	batch := d.Stagebell("batch", "invoice", scans, "--folders", "customer", "--window", fmt.Sprint(window)).Start(t, "batch")
	rig.Await(t, "the window to fill", func() bool { return len(d.runs(t)) == window })
	d.Stagebell("resume", "reader").Output(t)
	batch.Wait()
	if at := slices.Index(d.read(), "ferry/rope.png"); at < 0 || at >= window/2 {
		t.Errorf("the models read %v", d.read())
	}
}
