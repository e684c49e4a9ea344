package fakeprovider

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"github.com/stagebell/stagebell/stageworker/llm/model"
)

// file has the fields by which the three formats send one.
type file struct {
	document
	File     document
	ImageURL json.RawMessage `json:"image_url"`
	Title    string
	Source   struct {
		Type, Data string
		MediaType  string `json:"media_type"`
	}
}

type document struct {
	Filename string
	FileData string `json:"file_data"`
}

func (r reader) refuse(format string, args ...any) { r.Refused = fmt.Sprintf(format, args...) }

// files reads all that is not text, and refuses a part that the format lacks or whose content is not as stated.
func (r reader) files(content parts) (files []model.File) {
	for _, p := range content {
		var name, url string
		switch string(r.Format) + " " + p.Type {
		case "completions text", "responses text", "responses input_text", "responses output_text", "messages text":
			continue
		case "completions image_url":
			var image struct{ URL string }
			_ = json.Unmarshal(p.ImageURL, &image)
			url = image.URL
		case "responses input_image":
			_ = json.Unmarshal(p.ImageURL, &url)
		case "completions file":
			name, url = p.File.Filename, p.File.FileData
		case "responses input_file":
			name, url = p.Filename, p.FileData
		case "messages image", "messages document":
			name, url = p.Title, "data:"+p.Source.MediaType+";"+p.Source.Type+","+p.Source.Data
		}
		stated, encoded, _ := strings.Cut(strings.TrimPrefix(url, "data:"), ";base64,")
		data, err := base64.StdEncoding.DecodeString(encoded)
		allowed := []string{"application/pdf"}
		if strings.Contains(p.Type, "image") {
			allowed = []string{"image/png", "image/jpeg", "image/gif", "image/webp"}
		} else if r.Format != Messages && !strings.HasSuffix(name, ".pdf") {
			r.refuse("a part of the type %q needs a filename that ends in .pdf", p.Type)
		}
		if err != nil || !slices.Contains(allowed, stated) || http.DetectContentType(data) != stated {
			r.refuse("a part of the type %q cannot hold this %q", p.Type, stated)
		}
		files = append(files, model.File{Name: name, MediaType: stated, Data: data, Size: int64(len(data))})
	}
	return files
}
