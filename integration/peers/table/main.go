// Command table measures Stagebell beside its peers, and prints the comparison in docs/performance.md.
// It runs in the folder of run.sh, and writes each measurement to standard error.
package main

import (
	"encoding/json"
	"flag"
	"fmt"
	"log"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strings"
)

// figures are those that run.sh prints.
type figures struct {
	Rate   float64 `json:"runs_per_s"`
	P50    float64 `json:"p50_ms"`
	Memory float64 `json:"rss_mb"`
}

// measure picks one figure, and says which way is better.
type measure struct {
	of   func(figures) float64
	best func([]float64) float64
}

var (
	rate   = measure{func(f figures) float64 { return f.Rate }, slices.Max[[]float64]}
	p50    = measure{func(f figures) float64 { return f.P50 }, slices.Min[[]float64]}
	memory = measure{func(f figures) float64 { return f.Memory }, slices.Min[[]float64]}
)

// row compares one run of run.sh with the best of some others. Each is written as its variables and arguments.
type row struct {
	name    string
	measure measure
	ours    string
	others  []string
}

// versus is a row against Restate and DBOS, under the same variables.
func versus(name string, m measure, variables, variant string) row {
	return row{name, m, variables + " stagebell " + variant, []string{variables + " restate", variables + " dbos"}}
}

func rows() []row {
	var all []row
	for _, size := range []int{256, 1 << 10, 4 << 10, 12 << 10, 32 << 10} {
		variables := fmt.Sprint("SIZE=", size)
		all = append(all,
			versus(fmt.Sprintf("runs/s at %d B", size), rate, variables, ""),
			versus(fmt.Sprintf("p50 ms at %d B", size), p50, variables, ""))
	}
	return append(all,
		row{"peak MB at 256 B", memory, "SIZE=256 stagebell", []string{"SIZE=256 restate"}},
		versus("runs/s through HTTP at 256 B", rate, "SIZE=256", "http"),
		versus("runs/s through HTTP at 4096 B", rate, "SIZE=4096", "http"),
		versus("runs/s with 8 in flight", rate, "IN_FLIGHT=8", ""),
		versus("runs/s with 32 in flight", rate, "IN_FLIGHT=32", ""),
		versus("2 ms syncs: runs/s with 8 in flight", rate, "SLOW=2000 IN_FLIGHT=8", ""),
		versus("2 ms syncs: runs/s with 32 in flight", rate, "SLOW=2000 IN_FLIGHT=32", ""),
		row{"2 ms syncs: p50 ms at 4096 B", p50, "SLOW=2000 IN_FLIGHT=8 SIZE=4096 stagebell", []string{"SLOW=2000 IN_FLIGHT=8 stagebell"}},
		row{"2 ms syncs: runs/s on three replicas", rate, "SLOW=2000 stagebell cluster", []string{"SLOW=2000 COMMIT=db08cd6 stagebell cluster"}},
		row{"runs/s at 256 B over ten minutes", rate, "WINDOW=10m stagebell", []string{"WINDOW=10m restate"}},
	)
}

func main() {
	log.SetFlags(0)
	only := flag.String("only", "", "measure the rows whose names match this expression")
	skip := flag.String("skip", "^$", "leave out those that match this one")
	rounds := flag.Int("rounds", 3, "how often each is measured")
	flag.Parse()
	wanted, unwanted := regexp.MustCompile(*only), regexp.MustCompile(*skip)
	chosen := slices.DeleteFunc(rows(), func(r row) bool { return !wanted.MatchString(r.name) || unwanted.MatchString(r.name) })

	fmt.Println("| | Stagebell | against | ratio |\n|---|---|---|---|")
	taken := map[string][]figures{}
	for _, r := range chosen {
		runs := append([]string{r.ours}, r.others...)
		for round := range *rounds {
			for _, run := range runs {
				if len(taken[plain(run)]) == round {
					taken[plain(run)] = append(taken[plain(run)], take(run))
				}
			}
		}
		medians := make([]float64, len(runs))
		for i, run := range runs {
			medians[i] = median(taken[plain(run)], r.measure)
		}
		best := r.measure.best(medians[1:])
		other := r.others[slices.Index(medians[1:], best)]
		fmt.Printf("| %s | %.4g | %.4g (%s) | %.2f |\n", r.name, medians[0], best, plain(other), medians[0]/best)
	}
}

func plain(run string) string { return strings.Join(strings.Fields(run), " ") }

func take(run string) (f figures) {
	command := exec.Command("./run.sh")
	command.Env, command.Stderr = os.Environ(), os.Stderr
	for word := range strings.FieldsSeq(run) {
		if strings.Contains(word, "=") {
			command.Env = append(command.Env, word)
		} else {
			command.Args = append(command.Args, word)
		}
	}
	line, err := command.Output()
	if err == nil {
		err = json.Unmarshal(line, &f)
	}
	if err != nil {
		log.Fatalf("%s: %v", run, err)
	}
	log.Printf("%s: %s", plain(run), line)
	return f
}

func median(all []figures, m measure) float64 {
	values := make([]float64, len(all))
	for i, f := range all {
		values[i] = m.of(f)
	}
	slices.Sort(values)
	return values[len(values)/2]
}
