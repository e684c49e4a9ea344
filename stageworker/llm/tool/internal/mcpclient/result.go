package mcpclient

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/stagebell/stagebell/schemas"
)

// describe gives a result as text for a model. What is not text is named, so that the model knows it was there.
func describe(result *mcp.CallToolResult) (string, error) {
	var lines []string
	hasText := false
	for _, content := range result.Content {
		_, isText := content.(*mcp.TextContent)
		hasText = hasText || isText
		lines = append(lines, line(content))
	}
	if !hasText && result.StructuredContent != nil {
		if rounded(result.StructuredContent) {
			return "", errors.New("the tool ran, but its result has no text, and a number too large to be read exactly")
		}
		lines = append(lines, schemas.JSON(result.StructuredContent))
	}
	text := strings.Join(lines, "\n")
	if result.IsError {
		return "", errors.New(cmp.Or(text, "the tool failed, and did not say why"))
	}
	return text, nil
}

func line(content mcp.Content) string {
	switch c := content.(type) {
	case *mcp.TextContent:
		return c.Text
	case *mcp.ImageContent:
		return notShown("image", c.MIMEType, c.Data)
	case *mcp.AudioContent:
		return notShown("audio", c.MIMEType, c.Data)
	case *mcp.ResourceLink:
		return strings.TrimSpace(fmt.Sprintf("[link to resource %s: %s] %s", c.URI, c.Name, c.Description))
	case *mcp.EmbeddedResource:
		if r := c.Resource; r != nil && r.Blob != nil {
			return notShown("resource "+r.URI, r.MIMEType, r.Blob)
		} else if r != nil {
			return fmt.Sprintf("[resource %s]\n%s", r.URI, r.Text)
		}
	}
	return "[content of another kind, not shown]"
}

func notShown(what, kind string, data []byte) string {
	return fmt.Sprintf("[%s, %s, %d bytes, not shown]", what, cmp.Or(kind, "of no stated type"), len(data))
}

// rounded reports whether a value may hold a 64-bit integer, which the SDK has read as a float.
func rounded(v any) bool {
	switch v := v.(type) {
	case float64:
		return math.Abs(v) >= 1<<53 && math.Abs(v) <= 1<<64
	case []any:
		return slices.ContainsFunc(v, rounded)
	case map[string]any:
		return rounded(slices.Collect(maps.Values(v)))
	}
	return false
}
