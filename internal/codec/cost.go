package codec

import (
	"math"
	"strconv"
)

// FormatCost writes a cost as a plain decimal. It has no currency: it is in whatever the prices are.
func FormatCost(cost float64) string { return strconv.FormatFloat(RoundCost(cost, cost), 'f', -1, 64) }

// RoundCost returns the float nearest to a decimal of 12 places, or of as many as a float of that size holds.
func RoundCost(cost, size float64) float64 {
	scale := 1e12
	for scale > 1 && size*scale >= 1e15 {
		scale /= 10
	}
	return math.Round(cost*scale) / scale
}
