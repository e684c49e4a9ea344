package gateway

import (
	"fmt"
	"html/template"
	"math"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/stagebell/stagebell/gateway/internal/inert"
	"github.com/stagebell/stagebell/internal/codec"
	"github.com/stagebell/stagebell/internal/terminal"
	"github.com/stagebell/stagebell/schemas"
)

var formats = template.FuncMap{
	"duration": terminal.Duration,
	"since":    func(t schemas.Time) string { return terminal.Duration(time.Since(t.Std())) },
	"until":    func(t schemas.Time) string { return terminal.Duration(time.Until(t.Std())) },
	"stamp":    func(t schemas.Time) string { return t.Std().Format("2006-01-02 15:04:05Z") },
	"ago":      ago,
	"number":   number[int],
	"number64": number[int64],
	"size":     size,
	"cost":     codec.FormatCost,
	"money":    money,
	"delay":    terminal.Delay,
	"join":     strings.Join,
	"cut":      codec.Cut,
	"visible":  inert.Visible,
	"read":     inert.Read,
	"readJSON": inert.ReadJSON,
	"trouble":  inert.TroubleOf,
	"int64":    func(n int) int64 { return int64(n) },
	"static":   staticURL,
	"link":     link,
	"percent":  func(share float64) string { return fmt.Sprintf("%.2f%%", 100*share) },
}

func ago(t schemas.Time) string {
	switch d := time.Since(t.Std()); {
	case d < time.Minute:
		return "just now"
	case d < time.Hour:
		return fmt.Sprintf("%d min ago", d/time.Minute)
	case d < 48*time.Hour:
		return fmt.Sprintf("%d h ago", d/time.Hour)
	default:
		return fmt.Sprintf("%d days ago", d/(24*time.Hour))
	}
}

func number[N int | int64](n N) string {
	if n < 1000 {
		return strconv.FormatInt(int64(n), 10)
	}
	return fmt.Sprintf("%s,%03d", number(n/1000), n%1000)
}

func size(bytes int64) string {
	switch {
	case bytes < 1<<10:
		return fmt.Sprintf("%d B", bytes)
	case bytes < 1<<20:
		return fmt.Sprintf("%.1f KiB", float64(bytes)/(1<<10))
	}
	return fmt.Sprintf("%.1f MiB", float64(bytes)/(1<<20))
}

// link adds pairs of names and values to a path, less those that are empty.
func link(path string, pairs ...string) string {
	query := url.Values{}
	for i := 0; i+1 < len(pairs); i += 2 {
		if pairs[i+1] != "" {
			query.Set(pairs[i], pairs[i+1])
		}
	}
	return (&url.URL{Path: path, RawQuery: query.Encode()}).String()
}

// money has two places, or as many as a small cost needs to show two digits.
func money(cost float64) string {
	switch {
	case cost == 0:
		return "0"
	case cost < .1:
		return strconv.FormatFloat(cost, 'f', 1-int(math.Floor(math.Log10(cost))), 64)
	case cost > 1e15:
		return codec.FormatCost(cost)
	}
	cents := int64(math.Round(100 * cost))
	return fmt.Sprintf("%s.%02d", number(cents/100), cents%100)
}
