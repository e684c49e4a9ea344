package gateway

import (
	"crypto/sha256"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"sync"

	"github.com/stagebell/stagebell/machine/graph"
)

// staticVersion is in the URL of each static file, so that a browser keeps it until it changes.
var staticVersion = sync.OnceValue(func() string {
	digest := sha256.New()
	_, _ = io.WriteString(digest, graph.Stylesheet())
	names, _ := fs.Glob(files, "static/*")
	for _, name := range names {
		content, _ := files.ReadFile(name) // they are in the binary
		digest.Write(content)
	}
	return fmt.Sprintf("%x", digest.Sum(nil)[:6])
})

func staticURL(name string) string { return link("/static/"+name, "v", staticVersion()) }

func serveStatic(w http.ResponseWriter, r *http.Request) {
	if r.URL.Query().Get("v") == staticVersion() {
		w.Header().Set("Cache-Control", "max-age=31536000, immutable")
	}
	if r.URL.Path != "/static/graph.css" {
		http.ServeFileFS(w, r, files, r.URL.Path)
		return
	}
	w.Header().Set("Content-Type", "text/css; charset=utf-8")
	_, _ = io.WriteString(w, graph.Stylesheet())
}
