package stageworker

import (
	"cmp"
	"errors"
	"fmt"
	"path"
	"runtime"
	"runtime/debug"
	"slices"
	"strings"

	"github.com/stagebell/stagebell/internal/codec"
	"github.com/stagebell/stagebell/internal/secret"
	"github.com/stagebell/stagebell/internal/spec"
	"github.com/stagebell/stagebell/schemas"
)

// Final marks an error that another attempt would not mend, so that the call is not retried.
// It may be wrapped further. To give an error a kind or a code, or to say that the attempt may have had
// its effect, return a [*schemas.Error].
func Final(err error) error {
	if err == nil {
		return nil
	}
	return finalError{err}
}

type finalError struct{ error }

func (e finalError) Unwrap() error { return e.error }

func invalid(err error) error {
	return &schemas.Error{Kind: schemas.KindInvalidOutput, Message: err.Error()}
}

// failure makes an error fit to cross the mesh: bounded text, with no secret in it.
func failure(err error) *schemas.Error {
	message := strings.ToValidUTF8(secret.Environment().Mask(err.Error()), "\ufffd")
	message = codec.Abridge(message, schemas.MaxErrorBytes)
	out := &schemas.Error{Kind: schemas.KindFailed, Message: cmp.Or(message, "the handler failed, and did not say why")}
	if given, ok := errors.AsType[*schemas.Error](err); ok {
		out.Final, out.Unknown, out.RetryMS = given.Final, given.Unknown, given.RetryMS
		out.Code = strings.ToValidUTF8(codec.Cut(secret.Environment().Mask(given.Code), schemas.MaxNameLength), "\ufffd")
		if slices.Contains(spec.ErrorKinds(), given.Kind) {
			out.Kind = given.Kind
		}
	}
	out.Final = out.Final || errors.As(err, new(finalError))
	return out
}

// crashed describes a panic or, with no value, a Goexit. It is called while the stack unwinds.
func (d *delivery) crashed(value any) *schemas.Error {
	what := "the handler called runtime.Goexit"
	if value != nil {
		what = fmt.Sprintf("panic: %v", value)
	}
	// The place comes first, where no cut can reach it.
	crash := failure(fmt.Errorf("%s: %s", crashSite(), what))
	d.q.log.Error().Str("run", d.call.Run).Bytes("stack", debug.Stack()).Msg(crash.Message)
	return crash
}

// crashSite is the caller of the first panic: a library may have recovered it and panicked again.
func crashSite() (site string) {
	var stack [64]uintptr
	frames := runtime.CallersFrames(stack[:runtime.Callers(2, stack[:])])
	for more, unwinding := true, false; more; {
		var frame runtime.Frame
		frame, more = frames.Next()
		switch name := frame.Function; {
		case name == "runtime.gopanic", name == "runtime.Goexit":
			unwinding = true
		case unwinding && !strings.HasPrefix(strings.TrimPrefix(name, "internal/"), "runtime"):
			site, unwinding = fmt.Sprintf("%s (%s:%d)", path.Base(name), path.Base(frame.File), frame.Line), false
		}
	}
	return site
}
