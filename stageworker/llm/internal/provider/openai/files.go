package openai

import (
	"cmp"
	"strings"

	"github.com/stagebell/stagebell/stageworker/llm/internal/media"
	"github.com/stagebell/stagebell/stageworker/llm/model"
)

// part is a piece of a message or a result, in either API.
type part struct {
	Type     string `json:"type"`
	Text     string `json:"text,omitempty"`
	ImageURL any    `json:"image_url,omitempty"`
	Detail   string `json:"detail,omitempty"`
	document
	File document `json:"file,omitzero"`
}

type document struct {
	Filename string `json:"filename,omitempty"`
	Data     string `json:"file_data,omitempty"`
}

// documentOf names the file as a PDF, since OpenAI goes by that.
func documentOf(f model.File) document {
	name := cmp.Or(f.Name, "document")
	if !strings.HasSuffix(name, ".pdf") {
		name = strings.TrimSuffix(name, ".PDF") + ".pdf"
	}
	return document{name, media.DataURL(f)}
}

// chatContentOf is a string unless there are files, since not every server takes parts.
func chatContentOf(files []model.File, text string) any {
	return contentOf(files, text, "text", func(f model.File) part {
		if f.MediaType == media.PDF {
			return part{Type: "file", File: documentOf(f)}
		}
		return part{Type: "image_url", ImageURL: map[string]string{"url": media.DataURL(f)}}
	})
}

func responsesContentOf(files []model.File, text string) any {
	return contentOf(files, text, "input_text", func(f model.File) part {
		if f.MediaType == media.PDF {
			return part{Type: "input_file", document: documentOf(f)}
		}
		return part{Type: "input_image", ImageURL: media.DataURL(f), Detail: "auto"}
	})
}

func contentOf(files []model.File, text, textType string, partOf func(model.File) part) any {
	if len(files) == 0 {
		return text
	}
	var parts []part
	for _, f := range files {
		parts = append(parts, partOf(f))
	}
	if text != "" {
		parts = append(parts, part{Type: textType, Text: text})
	}
	return parts
}
