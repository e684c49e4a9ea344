package host

import (
	"context"
	"errors"

	"github.com/stagebell/stagebell/schemas"
)

// Keeper holds a call's files in the mesh.
type Keeper interface {
	// Keep stores bytes for as long as the call's run, and returns their id.
	Keep(data []byte) (id string, err error)
	// Kept reads a value of the call's tree or, given a root run, of an earlier one of its thread.
	Kept(run string, ref schemas.Ref) ([]byte, error)
}

// KeeperOf returns the Keeper of the attempt that a context belongs to, or one that has no room.
func KeeperOf(ctx context.Context) Keeper {
	if call, ok := ctx.Value(callKey{}).(Keeper); ok {
		return call
	}
	return noRoom{}
}

type noRoom struct{}

func (noRoom) Keep([]byte) (string, error) {
	return "", errors.New("the call has no mesh to store it in")
}
func (noRoom) Kept(string, schemas.Ref) ([]byte, error) { return nil, schemas.ErrNoValue }
