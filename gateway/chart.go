package gateway

import "github.com/stagebell/stagebell/schemas"

// chart is one measure over a period's steps. Its bars are in shares of its width and height.
type chart struct {
	ID, Name string
	Tone     schemas.Status
	Sum      string
	Peak     *bar // nil if all are 0
	Bars     []*bar
	Ticks    []string
}

type bar struct {
	Label, Value             string
	Left, Width, Top, Height float64
}

func chartOf(id, name string, tone schemas.Status, steps []step, measure func(schemas.Total) float64, format func(float64) string) chart {
	c := chart{ID: id, Name: name, Tone: tone, Ticks: []string{steps[0].Label, steps[len(steps)/2].Label, steps[len(steps)-1].Label}}
	var sum, most float64
	for _, s := range steps {
		sum, most = sum+measure(s.Total), max(most, measure(s.Total))
	}
	c.Sum = format(sum)
	for i, s := range steps {
		const gap, least = .2, .02 // so that a small one shows
		value, slot := measure(s.Total), 1/float64(len(steps))
		if value == 0 {
			continue
		}
		b := &bar{Label: s.Label, Value: format(value), Left: (float64(i) + gap/2) * slot, Width: (1 - gap) * slot, Height: max(value/most, least)}
		if b.Top = 1 - b.Height; value == most {
			c.Peak = b
		}
		c.Bars = append(c.Bars, b)
	}
	return c
}
