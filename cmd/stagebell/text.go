package main

import (
	"fmt"
	"time"

	"github.com/stagebell/stagebell/internal/codec"
	"github.com/stagebell/stagebell/schemas"
)

const briefBytes = 120

// brief is the beginning of a value, as JSON.
func brief(v any) string {
	if text, ok := v.(string); ok {
		return schemas.JSON(codec.Cut(text, briefBytes))
	}
	return codec.Cut(schemas.JSON(v), briefBytes)
}

func clock(t schemas.Time) string { return t.Std().Local().Format(time.DateTime) }

func count(n int, noun string) string {
	return fmt.Sprintf("%d %s%s", n, noun, either(n == 1, "", "s"))
}

func either(which bool, yes, no string) string {
	if which {
		return yes
	}
	return no
}

// when formats text if a condition holds, and otherwise gives none.
func when(holds bool, format string, args ...any) string {
	return either(holds, fmt.Sprintf(format, args...), "")
}
