package expr

import (
	"fmt"
	"maps"
	"slices"
	"testing"

	"github.com/stagebell/stagebell/internal/codec"
	"github.com/stagebell/stagebell/schemas"
)

func BenchmarkGuard(b *testing.B) {
	s := newScope()
	s.quiet = true
	for name, source := range map[string]string{
		"enum":  "context.mood == 'happy'",
		"three": "has(context.price) && context.price <= 100 && visits.draft < 3",
	} {
		x := condition(b, source)
		b.Run(name, func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				if holds, err := x.Bool(s); !holds {
					b.Fatal(err)
				}
			}
		})
	}
}

func BenchmarkTemplate(b *testing.B) {
	s := newScope()
	s.quiet = true
	template, _ := testEnv().Template("Tell {{ context.name }} about {{ output }}.", 0)
	b.ReportAllocs()
	for b.Loop() {
		if _, err := template.Text(s); err != nil {
			b.Fatal(err)
		}
	}
}

// BenchmarkCompile gives each state a guard of its own.
func BenchmarkCompile(b *testing.B) {
	for _, n := range []int{10, 1000, schemas.MaxStates} {
		d := Declarations{Fields: []schemas.Field{{Name: "score", Type: schemas.TypeInt}}}
		for i := range n {
			d.States = append(d.States, fmt.Sprint("s", i))
		}
		b.Run(fmt.Sprint(n), func(b *testing.B) {
			for b.Loop() {
				env := NewEnv(d)
				for i, state := range d.States {
					if _, problems := env.Condition(fmt.Sprintf("context.score > %d && visits.%s < 3", i, state), 0); problems != nil {
						b.Fatal(problems)
					}
				}
			}
		})
	}
}

// BenchmarkBound shows whether the prices are still true: nothing here should take much over a second.
func BenchmarkBound(b *testing.B) {
	s := largeScope()
	s.quiet = true
	for _, source := range append(slices.Sorted(maps.Keys(largeJobs)), runaways...) {
		tree, _ := testEnv().Tree("{{ "+source+" }}", 0)
		b.Run(codec.Cut(source, 70), func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				if _, err := tree.Value(s); (err == nil) == slices.Contains(runaways, source) {
					b.Fatal(err)
				}
			}
		})
	}
}
