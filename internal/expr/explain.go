package expr

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/stagebell/stagebell/internal/codec"
	"github.com/stagebell/stagebell/schemas"
)

// Explain evaluates x, and returns its source with each value that it read, cut short:
// "context.score == 100 (context.score is 57)".
func (x *Expr) Explain(s Scope) string {
	const most = 12
	var values []string
	func() {
		ev := begin(s)
		defer ev.end(new(error)) // what was read before a failure still explains it
		defer func() {
			for _, r := range ev.reads[:min(len(ev.reads), most)] {
				values = append(values, r.path+" is "+r.show(s))
			}
			if len(ev.reads) > most {
				values = append(values, "…")
			}
		}()
		ev.evaluate(x)
	}()
	source := oneLine(x.source, 2*maxQuoted)
	if len(values) == 0 {
		return source
	}
	return source + " (" + strings.Join(values, ", ") + ")"
}

func (r read) show(s Scope) string {
	if r.field != nil && r.held == nil {
		return "absent"
	}
	if r.private(s) {
		return "private"
	}
	switch v := r.held.(type) {
	case Lazy:
		return fmt.Sprintf("a list of %d items", v.Len())
	case schemas.Blob:
		return fmt.Sprintf("a blob of %d bytes", v.Size)
	case time.Time:
		return v.UTC().Format(time.RFC3339Nano)
	}
	room := maxShown
	return codec.Cut(schemas.JSON(head(r.held, &room)), maxShown)
}

// head copies no more of a plain value than its first room bytes of JSON need.
func head(v any, room *int) any {
	*room--
	switch v := v.(type) {
	case string:
		return codec.Cut(v, maxShown)
	case []any:
		items := []any{}
		for i := 0; i < len(v) && *room > 0; i++ {
			items = append(items, head(v[i], room))
		}
		return items
	case map[string]any:
		entries := map[string]any{}
		for _, key := range slices.Sorted(maps.Keys(v)) {
			if *room <= 0 {
				break
			}
			entries[codec.Cut(key, maxShown)] = head(v[key], room)
		}
		return entries
	}
	return v
}
