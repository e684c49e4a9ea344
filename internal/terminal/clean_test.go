package terminal_test

import (
	"encoding/json"
	"strings"
	"testing"
	"time"
	"unicode"
	"unicode/utf8"

	"pgregory.net/rapid"

	"github.com/stagebell/stagebell/internal/terminal"
	"github.com/stagebell/stagebell/schemas"
)

func TestClean(t *testing.T) {
	for text, want := range map[string]string{
		"naïve 🔔\n\tok":      "naïve 🔔\n\tok",
		"one\r\ntwo":         "one\ntwo",
		"paid\rfree":         `paid\u000dfree`,
		"\x1b]0;title\a":     `\u001b]0;title\u0007`,
		"\u009b2J\x7f":       `\u009b2J\u007f`,
		"\x9b2J":             `\x9b2J`,
		"invoice\u202efdp.x": `invoice\u202efdp.x`,
	} {
		if got := terminal.Clean(text); got != want {
			t.Errorf("Clean(%q) = %q, want %q", text, got, want)
		}
	}
	if got, want := terminal.Line("a\tb\nc"), `a\tb\nc`; got != want {
		t.Errorf("Line gave %q, want %q", got, want)
	}
}

func TestCleanedLetsNoControlThrough(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var out strings.Builder
		w := terminal.Cleaned(&out)
		for _, chunk := range rapid.SliceOf(rapid.SliceOf(rapid.Byte())).Draw(t, "chunks") {
			_, _ = w.Write(chunk)
		}
		control := func(c rune) bool { return unicode.IsControl(c) && c != '\n' && c != '\t' }
		if !utf8.ValidString(out.String()) || strings.ContainsFunc(out.String(), control) {
			t.Fatalf("wrote %q", out.String())
		}
	})
}

func TestCleanedJSONKeepsItsMeaningWhereverItIsSplit(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		text := rapid.String().Draw(t, "text")
		data := []byte(schemas.JSON(text))
		split := rapid.IntRange(0, len(data)).Draw(t, "split")
		var out strings.Builder
		w := terminal.Cleaned(&out)
		_, _ = w.Write(data[:split])
		_, _ = w.Write(data[split:])
		var got string
		if err := json.Unmarshal([]byte(out.String()), &got); err != nil || got != text {
			t.Fatalf("read back %q, %v", got, err)
		}
	})
}

func TestDuration(t *testing.T) {
	for d, want := range map[time.Duration]string{
		-time.Second: "0ms", 42 * time.Millisecond: "42ms", 1500 * time.Millisecond: "1.5s",
		125 * time.Second: "2m05s", 90 * time.Minute: "1h30m", 75 * time.Hour: "3d03h",
	} {
		if got := terminal.Duration(d); got != want {
			t.Errorf("Duration(%v) = %q, want %q", d, got, want)
		}
	}
}
