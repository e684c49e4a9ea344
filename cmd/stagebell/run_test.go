package main

import "testing"

func TestTheCommandThatResumesARunServesItsAgentsAsBefore(t *testing.T) {
	f := runFlags{path: "-a.yaml", with: []string{"more flows"}, machine: "m", appContext: "my app.json", concurrency: 2}
	const want = "stagebell run ./-a.yaml --with 'more flows' --machine m --app-context 'my app.json' --concurrency 2 --id r"
	if got := f.again("r", nil); got != want {
		t.Errorf("got %s", got)
	}
}
