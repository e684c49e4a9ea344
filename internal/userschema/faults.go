package userschema

import (
	"errors"
	"fmt"
	"slices"
	"strconv"

	"github.com/santhosh-tekuri/jsonschema/v6"
	"github.com/santhosh-tekuri/jsonschema/v6/kind"

	"github.com/stagebell/stagebell/internal/codec"
	"github.com/stagebell/stagebell/internal/fieldtype"
)

// Faults rewrites a validation error to name each place as an expression would, in a stable order. It is a
// [*fieldtype.Misfits] of the value's members.
func Faults(name string, value any, err error) error {
	root, ok := errors.AsType[*jsonschema.ValidationError](err)
	if !ok {
		return err
	}
	var faults []string
	var members fieldtype.Misfits
	for queue := []*jsonschema.ValidationError{root}; len(queue) > 0; queue = queue[1:] {
		e := queue[0]
		queue = append(queue, e.Causes...)
		if len(e.Causes) > 0 {
			continue
		}
		if extra, ok := e.ErrorKind.(*kind.AdditionalProperties); ok {
			slices.Sort(extra.Properties)
		}
		fault := codec.Cut(fmt.Sprintf("%s: %v", pathIn(name, value, e.InstanceLocation), e.BasicOutput().Error), 300)
		faults = append(faults, fault)
		members.Add(pathIn(name, value, e.InstanceLocation[:min(1, len(e.InstanceLocation))]), errors.New(fault))
	}
	slices.Sort(faults)
	members.Cause = errors.New(codec.Some(slices.Compact(faults), 10, "; "))
	return &members
}

func pathIn(path string, value any, steps []string) string {
	for _, step := range steps {
		list, isList := value.([]any)
		if i, err := strconv.Atoi(step); isList && err == nil && i < len(list) {
			path, value = path+"["+step+"]", list[i]
			continue
		}
		entries, _ := value.(map[string]any)
		path, value = path+"."+step, entries[step]
	}
	return path
}
