package command

import (
	"cmp"
	"encoding/base64"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"github.com/stagebell/stagebell/internal/refs"
	"github.com/stagebell/stagebell/schemas"
	"github.com/stagebell/stagebell/stageworker"
)

// blobFiles holds the blobs of one call's context, in a folder that only this user can read.
type blobFiles struct{ dir string }

// write gives each blob among the fields its path.
func (b *blobFiles) write(call *stageworker.Call, fields schemas.Fields) (err error) {
	for name, value := range call.Context {
		blob, isBlob := refs.Blob(value)
		if !isBlob {
			continue
		}
		if b.dir == "" {
			if b.dir, err = os.MkdirTemp("", "stagebell-call-"); err != nil {
				return fmt.Errorf("a file for field %s: %w", name, err)
			}
		}
		plain := refs.PlainBlob(blob)
		if plain["path"], err = b.save(call, name); err != nil {
			return fmt.Errorf("a file for field %s: %w", name, err)
		}
		fields[name] = plain
	}
	return nil
}

func (b *blobFiles) save(call *stageworker.Call, field string) (path string, err error) {
	content, err := call.FieldReader(field)
	if err != nil {
		return "", err
	}
	file, err := os.CreateTemp(b.dir, field+"-") // two names may differ only in case
	if err != nil {
		return "", err
	}
	_, err = io.Copy(file, content)
	if err = cmp.Or(err, file.Close()); err != nil {
		return "", err
	}
	return filepath.Abs(file.Name())
}

// dropPaths lets a program set a field to a blob just as it was given it.
func (b *blobFiles) dropPaths(set map[string]any) {
	for _, v := range set {
		blob, _ := v.(map[string]any)
		if path, _ := blob["path"].(string); b.dir != "" && blob["ref"] != nil && filepath.Base(filepath.Dir(path)) == filepath.Base(b.dir) {
			delete(blob, "path")
		}
	}
}

func (b *blobFiles) remove() {
	if b.dir != "" {
		_ = os.RemoveAll(b.dir)
	}
}

// decodeBlobs lets a program write any bytes to a blob, as {"base64": …}. For a field of another type, that is an object like any other.
func decodeBlobs(set map[string]any, writable []schemas.Requirement) (err error) {
	for _, field := range writable {
		object, _ := set[field.Name].(map[string]any)
		text, given := object["base64"].(string)
		if field.Type != schemas.TypeBlob || !given || len(object) > 1 {
			continue
		}
		if set[field.Name], err = base64.StdEncoding.DecodeString(text); err != nil {
			return &schemas.Error{Kind: schemas.KindInvalidOutput, Message: fmt.Sprintf("field %s: %v", field.Name, err)}
		}
	}
	return nil
}
