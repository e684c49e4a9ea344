package machine

import (
	"fmt"
	"slices"
	"strings"
)

// Finding is an error or a warning about a definition. Line and Column count from 1, and are 0 if it
// concerns a whole file or folder.
type Finding struct {
	File    string `json:"file"`
	Line    int    `json:"line"`
	Column  int    `json:"column"`
	Warning bool   `json:"warning"`
	Message string `json:"message"`
}

// String gives "file:line:column: error: message".
func (f Finding) String() string {
	where, level := f.File, "error"
	if f.Line > 0 {
		where = fmt.Sprintf("%s:%d:%d", f.File, f.Line, f.Column)
	}
	if f.Warning {
		level = "warning"
	}
	return fmt.Sprintf("%s: %s: %s", where, level, f.Message)
}

// Findings are in the order of the files, and within a file by position.
type Findings []Finding

// Err returns the findings as an error, or nil if there are only warnings.
func (fs Findings) Err() error {
	if slices.ContainsFunc(fs, func(f Finding) bool { return !f.Warning }) {
		return fs
	}
	return nil
}

// Error lists the errors, one a line.
func (fs Findings) Error() string {
	var lines []string
	for _, f := range fs {
		if !f.Warning {
			lines = append(lines, f.String())
		}
	}
	return strings.Join(lines, "\n")
}
