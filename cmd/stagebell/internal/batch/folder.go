package batch

import (
	"errors"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/stagebell/stagebell/schemas"
)

// beginFolder makes a row of each file, with a cell for each of the folders that [Reading.Levels] name.
func (f *File) beginFolder() error {
	names, err := f.reading.folderColumns()
	if err != nil {
		return err
	}
	for _, name := range names {
		had := len(f.columns)
		if _, err := f.column(name); err != nil {
			return fmt.Errorf("--folders: %w", err)
		}
		if len(f.columns) == had {
			return fmt.Errorf("--folders: there is a column %s already", cut(name))
		}
	}
	f.Table, f.Marked, f.reading.NoTotals = true, true, true
	paths, hidden, err := listFiles(f.reading.Folder, "")
	if hidden > 0 {
		f.note("hidden and system files that are passed over: %d", hidden)
	}
	f.records = func(yield func(record, error) bool) {
		for i, file := range paths {
			if !yield(f.fileRecord(i+1, file), nil) {
				return
			}
		}
	}
	return err
}

// folderColumns are the levels, and then the field that takes the file.
func (r *Reading) folderColumns() ([]string, error) {
	var blobs []string
	for _, field := range r.fields() {
		if field.Input && field.Type == schemas.TypeBlob {
			blobs = append(blobs, field.Name)
		}
	}
	switch {
	case len(blobs) == 0:
		return nil, fmt.Errorf("it is a folder, and %s has no field to take a file: declare one with type: blob and input: true", r.Callee.Name)
	case len(blobs) > 1:
		return nil, fmt.Errorf("it is a folder, and a file could go to field %s: give a table with a column of paths", strings.Join(blobs, " or "))
	case slices.ContainsFunc(r.Levels, func(name string) bool { return strings.TrimSpace(name) == "" }):
		return nil, errors.New("--folders has an empty name")
	}
	return append(slices.Clip(r.Levels), blobs[0]), nil
}

func (f *File) fileRecord(number int, file string) record {
	r, levels := record{line: number, file: file}, len(f.reading.Levels)
	folders := strings.Split(file, "/")
	folders = folders[:min(levels, len(folders)-1)]
	for i, name := range folders {
		r.cells = append(r.cells, cell{column: f.columns[i], value: name})
	}
	r.cells = append(r.cells, cell{column: f.columns[levels], value: file})
	if len(folders) < levels {
		r.fault = fmt.Errorf("the file is in no folder that gives its %s: move it into one", f.reading.Levels[len(folders)])
	}
	return r
}

// listFiles returns the paths under a folder of root, by name. Its folders take turns, since rows start in order and
// only a window of them at once: else one folder's backlog would hold up the others, whatever their shares.
func listFiles(root, folder string) (paths []string, hidden int, err error) {
	entries, err := os.ReadDir(filepath.Join(root, folder))
	if err != nil {
		return nil, 0, err
	}
	groups := [][]string{nil} // the folder's own files, and those of each folder in it
	for _, entry := range entries {
		switch name := path.Join(folder, entry.Name()); {
		case isHidden(entry.Name()):
			hidden++
		case entry.IsDir():
			inside, n, err := listFiles(root, name)
			if err != nil {
				return nil, 0, err
			}
			groups, hidden = append(groups, inside), hidden+n
		default:
			groups[0] = append(groups[0], name)
		}
	}
	for turn := 0; len(groups) > 0; turn++ {
		groups = slices.DeleteFunc(groups, func(group []string) bool { return len(group) <= turn })
		for _, group := range groups {
			paths = append(paths, group[turn])
		}
	}
	return paths, hidden, nil
}

// isHidden is also true of what Windows, Office and the archives of macOS leave in a folder.
func isHidden(name string) bool {
	return strings.HasPrefix(name, ".") || strings.HasPrefix(name, "~$") ||
		slices.Contains([]string{"thumbs.db", "desktop.ini", "__macosx"}, strings.ToLower(name))
}
