package codec

import (
	"unicode/utf8"
)

// Cut shortens text to at most n bytes and an ellipsis, without splitting a character.
func Cut(text string, n int) string {
	if len(text) <= n {
		return text
	}
	for n > 0 && !utf8.RuneStart(text[n]) {
		n--
	}
	return text[:n] + "…"
}

// Abridge shortens text to at most n bytes by an ellipsis in its middle. So an error keeps a traceback's last line.
func Abridge(text string, n int) string {
	if len(text) <= n {
		return text
	}
	half := (n - len("…")) / 2
	from := len(text) - half
	for from < len(text) && !utf8.RuneStart(text[from]) {
		from++
	}
	return Cut(text, half) + text[from:]
}

// Text is how a plain value reads in a template: a string as it is, null as nothing, the rest as JSON.
func Text(v any) string {
	switch v := v.(type) {
	case nil:
		return ""
	case string:
		return v
	}
	return JSON(v)
}

// ByteOrderMark is what some editors and spreadsheets put before UTF-8 text.
const ByteOrderMark = "\ufeff"

// Unmarked returns text without a [ByteOrderMark] at its beginning. A file that two programs have saved may have two.
func Unmarked[T string | []byte](text T) T {
	for n := len(ByteOrderMark); len(text) >= n && string(text[:n]) == ByteOrderMark; {
		text = text[n:]
	}
	return text
}

// Texts lists the strings and numbers in a plain value.
func Texts(v any) (found []string) {
	switch v := v.(type) {
	case string, int64, float64:
		return []string{Text(v)}
	case []any:
		for _, item := range v {
			found = append(found, Texts(item)...)
		}
	case map[string]any:
		for _, item := range v {
			found = append(found, Texts(item)...)
		}
	}
	return found
}
