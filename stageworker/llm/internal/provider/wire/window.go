package wire

import (
	"fmt"
	"unicode"

	"github.com/stagebell/stagebell/stageworker/llm/model"
)

const (
	// smallestWindow is the least count that is taken for a window's size. Gateways that do not count report less.
	smallestWindow = 1024
	// A tokenizer takes at least one token for a word, and one more for so many characters of a long one.
	longestPiece = 12
	// However short its words, text is allowed so many bytes a token.
	leastBytes = 6
)

// promptWasCut fails a reply to a prompt that the server has shortened to its window without a word, as Ollama does.
// The only sign is a count of input tokens that is too low for any tokenizer, so a slight cut goes unseen.
func (d *Draft) promptWasCut() error {
	read := d.Usage.Input
	if read <= 0 || read < smallestWindow && !d.Ollama || read >= int64(d.sent/leastBytes) {
		return nil
	}
	least := fewestTokens(d.request.System)
	for _, m := range d.request.Messages {
		least += fewestTokens(m.Text)
		for _, result := range m.Results {
			least += fewestTokens(result.Text)
		}
	}
	if read >= least*9/10 { // a wrong alarm would stop a sound agent for good
		return nil
	}
	return &model.Error{Message: fmt.Sprintf("read only %d tokens of a prompt that has at least %d, so it has cut the prompt to its "+
		"context window; give the model a larger one (for Ollama, set OLLAMA_CONTEXT_LENGTH)", read, least),
		Overflow: true, Window: read, Tokens: least}
}

// fewestTokens counts words, and pieces of long ones. Spaces and punctuation may cost next to nothing.
func fewestTokens(text string) int64 {
	pieces, characters := 0, 0
	for _, r := range text {
		switch {
		case unicode.In(r, unicode.Han, unicode.Hiragana, unicode.Katakana, unicode.Thai): // with no spaces between words
			characters += longestPiece / 3
		case unicode.IsLetter(r), unicode.IsDigit(r), unicode.IsMark(r):
			characters++
		default:
			pieces += (characters + longestPiece - 1) / longestPiece
			characters = 0
		}
	}
	return int64(min(pieces+characters/longestPiece, len(text)/leastBytes))
}
