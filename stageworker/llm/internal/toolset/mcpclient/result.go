package mcpclient

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/stagebell/stagebell/internal/codec"
	"github.com/stagebell/stagebell/stageworker/llm/internal/media"
	"github.com/stagebell/stagebell/stageworker/llm/model"
)

// describe gives a result as text for a model. Images and PDFs are attached, and the rest is named.
func describe(ctx context.Context, result *mcp.CallToolResult) (string, error) {
	var lines []string
	for _, content := range result.Content {
		if text := line(ctx, content, result.IsError); text != "" {
			lines = append(lines, text)
		}
	}
	if result.StructuredContent != nil {
		if data := exactJSON(result.StructuredContent); !repeated(data, lines) {
			lines = append(lines, data)
		}
	}
	text := strings.Join(lines, "\n")
	if result.IsError {
		return "", errors.New(cmp.Or(text, "the tool failed, and did not say why"))
	}
	return text, nil
}

// repeated reports whether a result's texts say all that its structured content does, as they are advised to.
// Python's servers wrap a value that is no object as {"result": …}, and give a list as a text for each item.
func repeated(structured string, texts []string) bool {
	data, err := codec.ParseJSON([]byte(structured))
	if err != nil {
		return false
	}
	says := func(text string, value any) bool {
		parsed, err := codec.ParseJSON([]byte(text))
		return text == value || err == nil && reflect.DeepEqual(parsed, value)
	}
	if object, _ := data.(map[string]any); len(object) == 1 && object["result"] != nil && len(texts) > 0 {
		items, _ := object["result"].([]any)
		if says(texts[0], object["result"]) || slices.EqualFunc(texts, items, says) {
			return true
		}
	}
	return slices.ContainsFunc(texts, func(text string) bool { return says(text, data) })
}

func line(ctx context.Context, content mcp.Content, failed bool) string {
	file := func(name, kind string, data []byte) string {
		if failed || media.KindOf(data) == "" {
			return notShown(name, kind, data)
		}
		text, _ := media.Attach(ctx, model.File{Name: name, MediaType: kind, Data: data})
		return text
	}
	switch c := content.(type) {
	case *mcp.TextContent:
		return c.Text
	case *mcp.ImageContent:
		return file("image", c.MIMEType, c.Data)
	case *mcp.AudioContent:
		return notShown("audio", c.MIMEType, c.Data)
	case *mcp.ResourceLink:
		return strings.TrimSpace(fmt.Sprintf("[link to resource %s: %s] %s", c.URI, c.Name, c.Description))
	case *mcp.EmbeddedResource:
		if r := c.Resource; r != nil && r.Blob != nil {
			return file("resource "+r.URI, r.MIMEType, r.Blob)
		} else if r != nil {
			return fmt.Sprintf("[resource %s]\n%s", r.URI, r.Text)
		}
	}
	return "[content of another kind, not shown]"
}

func notShown(what, kind string, data []byte) string {
	return fmt.Sprintf("[%s, %s, %d bytes, not shown]", what, cmp.Or(kind, "of no stated type"), len(data))
}
