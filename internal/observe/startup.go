package observe

import (
	"strings"

	"github.com/rs/zerolog"

	"github.com/stagebell/stagebell/schemas"
)

// LogStartUp says what a start-up has done with its definitions.
func LogStartUp(log *zerolog.Logger, all []schemas.Applied) {
	var changed []string
	for _, a := range all {
		switch {
		case a.Changed:
			changed = append(changed, a.Name)
		case a.Kept && a.Removed:
			log.Info().Str("name", a.Name).Msg("not applied: it is as at the last start, and has been removed since")
		case a.Kept:
			log.Info().Str("name", a.Name).Int("revision", a.Revision).Msg("not applied: it is as at the last start, so a later apply or rollback stays")
		}
	}
	if changed != nil {
		log.Info().Str("changed", strings.Join(changed, ",")).Msg("applied the definitions that have changed")
	} else if len(all) > 0 {
		log.Info().Msg("applied nothing, since no definition has changed")
	}
}
