package scenario

import (
	"bytes"
	"encoding/json"
	"fmt"
	"strings"

	"github.com/rogpeppe/go-internal/diff"

	"github.com/stagebell/stagebell/internal/codec"
	"github.com/stagebell/stagebell/schemas"
)

const (
	// Values that are longer than lineBytes are shown line by line, if they have lines.
	lineBytes = 100
	maxLines  = 60
)

// Lines shows a difference to a person: the two values as JSON or, if they are long, the lines that differ.
func (d *Difference) Lines() []string {
	want, got := schemas.JSON(d.Want), schemas.JSON(d.Got)
	long := max(len(want), len(got)) > lineBytes
	if a, b := inLines(d.Want), inLines(d.Got); long && strings.Contains(a, "\n") && strings.Contains(b, "\n") && a != b {
		text := string(diff.Diff("want", []byte(a+"\n"), "got", []byte(b+"\n")))
		lines := strings.Split(strings.TrimSuffix(text, "\n"), "\n")[1:]
		if len(lines) > maxLines {
			lines = append(lines[:maxLines], fmt.Sprintf("… and %d more lines", len(lines)-maxLines))
		}
		for i := range lines {
			lines[i] = codec.Cut(lines[i], 10*lineBytes)
		}
		return lines
	}
	want, got = codec.Contrast(want, got, 10*lineBytes)
	return []string{"want: " + want, " got: " + got}
}

func inLines(v any) string {
	if text, isText := v.(string); isText {
		return text
	}
	var b bytes.Buffer
	_ = json.Indent(&b, []byte(codec.JSON(v)), "", "  ") // a plain value always gives JSON
	return b.String()
}
