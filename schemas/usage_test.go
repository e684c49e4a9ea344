package schemas

import (
	"math/rand/v2"
	"strconv"
	"testing"

	"github.com/stagebell/stagebell/internal/codec"
)

func TestCostsAddUpAsDecimals(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	decimal := func(billionths int64) float64 {
		cost, _ := strconv.ParseFloat(strconv.FormatInt(billionths, 10)+"e-9", 64)
		return cost
	}
	for _, most := range []int64{100, 1e6, 1e10} {
		var total Usage
		var exact int64
		for range 20_000 {
			before, step := total, random.Int64N(most)
			exact += step
			total = total.Plus(Usage{Cost: float64(step) * 1e-9})
			if total.Cost != decimal(exact) || total.Beyond(before).Cost != decimal(step) {
				t.Fatalf("%v and %d billionths make %v, which is %v more", before.Cost, step, total.Cost, total.Beyond(before).Cost)
			}
		}
	}
}

func TestAStoredCostIsShownRounded(t *testing.T) {
	if got := JSON(Usage{Cost: 0.0016749999999999998}); got != `{"cost":0.001675}` {
		t.Error(got)
	}
	for cost, want := range map[float64]string{0.0016749999999999998: "0.001675", 2e-9: "0.000000002", 1234567.1000000001: "1234567.1", 3: "3"} {
		if got := codec.FormatCost(cost); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}
