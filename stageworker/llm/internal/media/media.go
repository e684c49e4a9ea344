// Package media knows the files that models take: their kinds, their limits, and what they cost of a window.
package media

import (
	"bytes"
	"cmp"
	"encoding/base64"
	"fmt"
	"image"
	_ "image/gif" // for DecodeConfig
	_ "image/jpeg"
	_ "image/png"
	"net/http"
	"slices"

	"github.com/stagebell/stagebell/stageworker/llm/model"
)

// PDF is the one kind that is no image.
const PDF = "application/pdf"

var kinds = []string{"image/png", "image/jpeg", "image/gif", "image/webp", PDF}

// Kinds names them for messages.
const Kinds = "a PNG, JPEG, GIF or WebP image, or a PDF"

// HeadBytes is how much of a file [KindOf] needs.
const HeadBytes = 1024

// KindOf goes by a file's content, since names lie and providers check. It returns "" for what no model takes.
func KindOf(head []byte) string {
	if kind := http.DetectContentType(head); slices.Contains(kinds, kind) {
		return kind
	}
	// Readers allow for what some programs write before a PDF's header.
	if bytes.HasPrefix(bytes.TrimLeft(head[:min(len(head), HeadBytes)], "\ufeff\x00\t\r\n "), []byte("%PDF-")) {
		return PDF
	}
	return ""
}

// Limits are what a provider takes.
type Limits struct {
	Image, Total int64 // bytes of one image, and of all the files of a request
	Side         int   // pixels, or 0
}

// LimitsOf goes by the vendors' own services. Anthropic's total is what fits a request of 32 MB as base64.
func LimitsOf(provider string) Limits {
	if provider == "anthropic" {
		return Limits{Image: 5 << 20, Total: 23 << 20, Side: 8000}
	}
	return Limits{Image: 20 << 20, Total: MaxBytes}
}

// MaxBytes is the most that any provider takes.
const MaxBytes = 50 << 20

// Check says what is wrong with a file, in words that follow its name. It needs the Data only for the pixels.
func (l Limits) Check(f model.File) error {
	what, most := "an image", l.Image
	if f.MediaType == PDF {
		what, most = "a PDF", l.Total
	}
	if f.Size > most {
		return fmt.Errorf("has %d bytes, and %s may have %d MiB", f.Size, what, most>>20)
	}
	if width, height := pixels(f.Data); l.Side > 0 && max(width, height) > l.Side {
		return fmt.Errorf("has %d by %d pixels, and a side may have %d", width, height, l.Side)
	}
	return nil
}

// pixels gives zeros for a WebP, a PDF, or a header that cannot be read. The provider is left to judge those.
func pixels(data []byte) (width, height int) {
	config, _, _ := image.DecodeConfig(bytes.NewReader(data))
	return config.Width, config.Height
}

const (
	pixelsPerToken = 750
	// Providers scale an image down to about so many tokens, and read a page as an image and as text.
	imageTokens, pageTokens = 1600, 2000
	bytesPerPage            = 100 << 10
)

// Tokens guesses what a file takes of a window.
func Tokens(f model.File) int64 {
	if f.MediaType != PDF {
		width, height := pixels(f.Data)
		return min(cmp.Or(int64(width)*int64(height), imageTokens*pixelsPerToken)/pixelsPerToken+1, imageTokens)
	}
	count := func(kind string) int {
		return bytes.Count(f.Data, []byte("/Type/"+kind)) + bytes.Count(f.Data, []byte("/Type /"+kind))
	}
	// Pages that lie in compressed streams cannot be counted.
	return int64(cmp.Or(count("Page")-count("Pages"), len(f.Data)/bytesPerPage+1)) * pageTokens
}

// Mention stands for a file that a model is not sent.
func Mention(f model.File, why string) string {
	return fmt.Sprintf("[%s, %s, %d bytes, not shown: %s]", cmp.Or(f.Name, "a file"), cmp.Or(f.MediaType, "of no stated type"), f.Size, why)
}

// DataURL is the file as OpenAI's APIs take it.
func DataURL(f model.File) string {
	return "data:" + f.MediaType + ";base64," + base64.StdEncoding.EncodeToString(f.Data)
}
