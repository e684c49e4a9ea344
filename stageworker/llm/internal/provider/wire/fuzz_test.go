package wire

import (
	"slices"
	"strings"
	"testing"
	"testing/iotest"
)

// Any text comes out of a stream as it went in, with either line ending, among comments and other fields.
func FuzzEvents(f *testing.F) {
	f.Add(`{"a":1}`, "[DONE]", false)
	f.Add("data: x\nevent: y", ": \u2028\x00\xff", true)
	f.Fuzz(func(t *testing.T, first, second string, crlf bool) {
		var body strings.Builder
		var want []string
		for _, text := range []string{first, second} {
			words := strings.Fields(text)
			body.WriteString(": hold on\nevent: message\nid: 1\n")
			for _, word := range words {
				body.WriteString("data:" + word + "\n")
			}
			body.WriteString("\n")
			if len(words) > 0 {
				want = append(want, strings.Join(words, "\n"))
			}
		}
		stream := body.String()
		if crlf {
			stream = strings.ReplaceAll(stream, "\n", "\r\n")
		}
		for _, stream := range []string{stream, strings.TrimSpace(stream)} {
			var got []string
			for event := range events(iotest.OneByteReader(strings.NewReader(stream))) {
				got = append(got, string(event))
			}
			if !slices.Equal(got, want) {
				t.Fatalf("%q gives %q, want %q", stream, got, want)
			}
		}
	})
}

// A reply's text is parted from its reasoning in the same way, however it is streamed.
func FuzzThinkBlock(f *testing.F) {
	for _, text := range []string{" <think>hm</think>\n\nYes.", "<thin", "a<think>b</think>", "<think></thi</think></think>", "\u2003<think>"} {
		f.Add(text, uint8(0))
	}
	f.Fuzz(func(t *testing.T, text string, size uint8) {
		var whole, pieces thinkBlock
		characters := []rune(text)
		want, got := whole.filter(string(characters))+whole.flush(), ""
		for piece := range slices.Chunk(characters, int(size)+1) {
			got += pieces.filter(string(piece))
		}
		got += pieces.flush()
		if got != want || pieces.block.String() != whole.block.String() || !strings.HasSuffix(string(characters), want) {
			t.Fatalf("%q shows %q at once, and %q in pieces", text, want, got)
		}
	})
}
