package main

import (
	"path/filepath"
	"regexp"
	"strings"
)

var plainWord = regexp.MustCompile(`^[\pL\pN_./:-]+$`)

// quoted makes one word for a POSIX shell.
func quoted(word string) string {
	if plainWord.MatchString(word) {
		return word
	}
	return "'" + strings.ReplaceAll(word, "'", `'\''`) + "'"
}

// shellPath writes a path so that it can be pasted into a shell as one argument.
func shellPath(path string) string {
	path = filepath.ToSlash(path)
	if path[0] == '-' {
		path = "./" + path
	}
	return quoted(path)
}
