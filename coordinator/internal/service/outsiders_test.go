package service

import (
	"testing"

	"github.com/stagebell/stagebell/internal/protocol"
	"github.com/stagebell/stagebell/schemas"
)

func TestAnOutsiderListsNoInputsAndInspectsNoRun(t *testing.T) {
	var s Service
	for _, who := range []Principal{{Submitter: "shop"}, {Model: true}} {
		_, errTexts := s.List(t.Context(), who, &protocol.ListRequest{Texts: true})
		_, errDetails := s.List(t.Context(), who, &protocol.ListRequest{Details: true})
		_, errInspect := s.Inspect(t.Context(), who, &protocol.InspectRequest{Run: "r"})
		for i, err := range []error{errTexts, errDetails, errInspect} {
			if schemas.CodeOf(err) != schemas.CodeRefused {
				t.Errorf("request %d of %+v gives %v", i, who, err)
			}
		}
	}
}
