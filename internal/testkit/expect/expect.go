// Package expect checks the rows of a table that hold either a value or a refusal.
package expect

import (
	"reflect"
	"strings"
	"testing"
)

// Refusal stands in a table for a short error whose message holds this text.
type Refusal string

// Value fails the test unless got and err are what want says.
func Value(t *testing.T, what string, got any, err error, want any) {
	t.Helper()
	if text, refused := want.(Refusal); refused {
		if err == nil || !strings.Contains(err.Error(), string(text)) || len(err.Error()) > 300 {
			t.Errorf("%.80s: got %.80v, %.400v; want an error with %q", what, got, err, text)
		}
	} else if err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("%.80s: got %#v, %v; want %#v", what, got, err, want)
	}
}
