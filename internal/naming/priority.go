package naming

import (
	"fmt"

	"github.com/stagebell/stagebell/internal/codec"
)

// CheckPriority allows the empty one, which is the default.
func CheckPriority(priority string) error {
	switch priority {
	case "", "low", "normal", "high":
		return nil
	}
	return fmt.Errorf("there is no priority %q: it is low, normal or high", codec.Cut(priority, 40))
}
