package llm

import (
	"context"

	"github.com/stagebell/stagebell/stageworker/llm/model"
)

// fit sees to it that the conversation fits a model's window. Overflow is the model's word that it does not, or nil.
func (s *session) fit(_ context.Context, _ *candidate, overflow *model.Error) error {
	if overflow != nil {
		return overflow
	}
	return nil
}
