package llm_test

import (
	"fmt"
	"testing"

	"github.com/stagebell/stagebell/internal/codec"
	"github.com/stagebell/stagebell/schemas"
	fake "github.com/stagebell/stagebell/stageworker/llm/internal/fakeprovider"
	"github.com/stagebell/stagebell/stageworker/llm/model"
)

func TestCachedTokensHaveTheirOwnPrices(t *testing.T) {
	for name, c := range map[string]struct {
		price schemas.Price
		cost  float64 // of two requests
	}{
		"none":      {schemas.Price{Input: 3, Output: 15}, 0.63},
		"both":      {schemas.Price{Input: 3, Output: 15, CacheRead: new(0.3), CacheWrite: new(3.75)}, 0.1575},
		"free read": {schemas.Price{Input: 3, Output: 15, CacheRead: new(0.0)}, 0.09},
	} {
		t.Run(name, func(t *testing.T) {
			first, second := calls("ghost", "{}"), says("done")
			first.Usage = model.Usage{Input: 100_000, CacheRead: 90_000, CacheWrite: 9000, Output: 1000}
			second.Usage = first.Usage
			r := script(t, first, second)
			r.price = c.price
			run := r.react("budget: { cost: "+codec.FormatCost(c.cost)+" }").run("aide", "go")
			r.wantOutput(run, "done")
			want := schemas.Usage{Requests: 2, InputTokens: 200_000, CacheReadTokens: 180_000, CacheWriteTokens: 18_000, OutputTokens: 2000, Cost: c.cost}
			if run.Usage != want {
				t.Errorf("got %+v, want %+v", run.Usage, want)
			}
		})
	}
}

func TestEachToolUseIsCountedOnce(t *testing.T) {
	refused := fake.Failure(400, "invalid_request_error", "not now")
	const again = "retry: { attempts: 3, backoff: 0s }, "
	for name, c := range map[string]struct {
		machine, keys string
		replies       []fake.Reply
	}{
		"over failed attempts":    {"aide", again, []fake.Reply{calls("pay", "{}"), refused, refused, calls("pay", "{}"), says("7")}},
		"if all attempts fail":    {"aide", again, []fake.Reply{calls("pay", "{}", "pay", "{}"), refused, refused, refused}},
		"after a useless answer":  {"counting", "", []fake.Reply{calls("pay", "{}"), says("seven"), calls("pay", "{}"), says("7")}},
		"after a timeout":         {"aide", again + "timeout: 3s, ", []fake.Reply{calls("pay", "{}"), {Text: "so", Hold: make(chan struct{})}, calls("pay", "{}"), says("7")}},
		"over turns and attempts": {"grading", again, []fake.Reply{calls("pay", "{}"), refused, says("Done."), calls("pay", "{}"), writes("grade", `"pass"`, "remarks", `"ok"`)}},
	} {
		t.Run(name, func(t *testing.T) {
			r := script(t, c.replies...)
			var pay ledger
			keys := c.keys + "tools: [" + r.tool("pay", pay.run) + "]"
			run := r.serve(fmt.Sprintf(counting, 2)+"---"+grading("", keys)).run(c.machine, "go")
			stages, err := r.Client().Usage(r.ctx, run.ID)
			if err != nil || len(stages) != 1 || stages[0].Tools["pay"] != 2 || len(pay.all()) != 2 {
				t.Errorf("the tool ran %d times, and the usage is %+v, %v", len(pay.all()), stages, err)
			}
		})
	}
}
