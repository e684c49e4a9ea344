package store

import (
	"context"
	"fmt"
	"testing"
)

type diary chan string

func (diary) Begin() func()   { return func() {} }
func (d diary) See(seen Seen) { d <- seen.Run }
func (d diary) Doubt()        { d <- "doubt" }

func TestAWatchTellsOfWhatWasTrimmedBeforeItCameThere(t *testing.T) {
	for trimmed, want := range map[uint64][]string{1: {"r1", "r2"}, 2: {"doubt", "r2"}, 3: {"doubt"}} {
		t.Run(fmt.Sprint(trimmed), func(t *testing.T) {
			l, told := open(t), make(diary, 4)
			for i := range 3 {
				if _, err := put(t, l, fmt.Sprint("r", i), 0, "s"); err != nil {
					t.Fatal(err)
				}
			}
			if err := l.store.Runs.Purge(t.Context(), "", trimmed); err != nil {
				t.Fatal(err)
			}
			l.store.Watcher = told
			ctx, stop := context.WithCancel(t.Context())
			defer stop()
			go func() { _ = l.store.Watch(ctx, 2, told.See) }() // it ends with ctx
			for _, want := range want {
				if got := <-told; got != want {
					t.Fatalf("got %s, want %s", got, want)
				}
			}
		})
	}
}
