package machine

import (
	"errors"
	"os"
	"path/filepath"

	"github.com/stagebell/stagebell/internal/decode"
)

// Load reads files and folders, and then does what [Parse] does. A folder stands for the .yaml and
// .yml files directly in it, less *.test.yaml and hidden ones. A file that is named twice is read once.
func Load(paths ...string) (*Set, Findings) {
	var (
		files  []File
		unread Findings
		seen   = map[string]bool{}
	)
	refuse := func(path string, err error) {
		unread = append(unread, Finding{File: path, Message: decode.Unreadable(err)})
	}
	for _, path := range paths {
		names, err := expand(path)
		if err != nil {
			refuse(path, err)
		}
		for _, name := range names {
			if id := decode.Identity(name); !seen[id] {
				seen[id] = true
				if data, err := decode.Bytes(name); err != nil {
					refuse(name, err)
				} else {
					files = append(files, File{Name: name, Data: data})
				}
			}
		}
	}
	set, findings := Parse(files...)
	if unread != nil {
		return &Set{}, append(unread, findings...)
	}
	return set, findings
}

func expand(path string) ([]string, error) {
	info, err := os.Stat(path)
	if err != nil {
		return nil, err
	}
	if !info.IsDir() {
		return []string{path}, nil
	}
	entries, err := os.ReadDir(path)
	if err != nil {
		return nil, err
	}
	var names []string
	for _, entry := range entries {
		if decode.KindOf(entry.Name()) == decode.Definitions && !entry.IsDir() {
			names = append(names, filepath.Join(path, entry.Name()))
		}
	}
	if names == nil {
		return nil, errors.New("the folder has no definitions: they are the .yaml and .yml files directly in it, less *.test.yaml")
	}
	return names, nil
}
