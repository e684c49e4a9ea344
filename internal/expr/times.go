package expr

import (
	"errors"
	"math"
	"strings"
	"time"

	"github.com/google/cel-go/common/ast"
	"github.com/google/cel-go/common/overloads"
	"github.com/google/cel-go/common/types"
	"github.com/google/cel-go/common/types/ref"

	"github.com/stagebell/stagebell/internal/codec"
	"github.com/stagebell/stagebell/internal/moment"
	"github.com/stagebell/stagebell/schemas"
)

// timeCost is for reading a time that is not in one of the two commonest forms.
const timeCost = 8000

var errNoDuration = errors.New("write one such as '90s', '15m', '48h' or '7d'")

// checkTimeLiteral reports text in timestamp() or duration() that could never be read.
func (c *compiler) checkTimeLiteral(function string, arg ast.Expr) {
	text, isText := textOf(arg)
	var err error
	switch {
	case isText && function == overloads.TypeConvertTimestamp:
		_, err = moment.Parse(text, time.UTC)
	case isText && function == overloads.TypeConvertDuration:
		_, err = readDuration(text)
	}
	if err != nil {
		c.reportAt(arg, "this is no %s: %v", function, err)
	}
}

func toDuration(ev *evaluation, args []ref.Val) ref.Val {
	text, isText := args[0].(types.String)
	if !isText {
		return nil
	}
	ev.spend(callCost + len(text)*runeCost)
	d, err := readDuration(string(text))
	if err != nil {
		return ev.fail("duration() cannot read %s: %v", ev.show(text), err)
	}
	return types.Duration{Duration: d}
}

func readDuration(text string) (time.Duration, error) {
	if len(text) > moment.MaxBytes {
		return 0, errNoDuration
	}
	if d, err := time.ParseDuration(text); err == nil {
		return d, nil
	}
	var d schemas.Duration
	text, negative := strings.CutPrefix(strings.TrimSpace(text), "-")
	if d.UnmarshalText([]byte(text)) != nil {
		return 0, errNoDuration
	}
	if negative {
		d = -d
	}
	return time.Duration(d), nil
}

func toTimestamp(ev *evaluation, args []ref.Val) ref.Val {
	switch v := args[0].(type) {
	case types.Double: // seconds since 1970, of which a double holds microseconds
		seconds := math.Floor(float64(v))
		t, isTime := narrowed(types.Double(seconds)).ConvertToType(types.TimestampType).(types.Timestamp)
		if !isTime {
			return ev.fail("timestamp(): %s is out of range for seconds since 1970", ev.show(v))
		}
		return types.Timestamp{Time: t.Time.Add(time.Duration(math.Round((float64(v)-seconds)*1e6)) * time.Microsecond)}
	case types.String:
		ev.spend(2 * callCost)
		if t, isStandard := moment.Standard(string(v)); isStandard {
			return types.Timestamp{Time: t}
		}
		ev.spend(timeCost)
		if strings.Contains(codec.Cut(string(v), moment.MaxBytes), "/") {
			ev.spend(zoneCost)
		}
		t, err := moment.Parse(string(v), time.UTC)
		if err != nil {
			return ev.fail("timestamp() cannot read %s: %v", ev.show(v), err)
		}
		return types.Timestamp{Time: t}
	}
	return nil
}
