package host

import (
	"context"
	"errors"
	"io/fs"
	"syscall"
	"testing"
	"testing/synctest"
	"time"
)

func TestOpenWaitsOnlyForALack(t *testing.T) {
	for errno, waits := range map[syscall.Errno]bool{syscall.EMFILE: true, syscall.ENFILE: true, syscall.EAGAIN: true, syscall.EACCES: false} {
		synctest.Test(t, func(t *testing.T) {
			free := time.Now().Add(time.Hour)
			open := func() (string, error) {
				if time.Now().Before(free) {
					return "", &fs.PathError{Op: "fork/exec", Err: errno}
				}
				return "opened", nil
			}
			impatient, cancel := context.WithTimeout(t.Context(), time.Minute)
			defer cancel()
			if _, err := Open(impatient, open); errors.Is(err, context.DeadlineExceeded) != waits {
				t.Errorf("%v: with a deadline, got %v", errno, err)
			}
			if got, err := Open(t.Context(), open); (got == "opened") != waits || errors.Is(err, errno) == waits {
				t.Errorf("%v: got %q, %v", errno, got, err)
			}
		})
	}
}
