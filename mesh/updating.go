package mesh

import "github.com/stagebell/stagebell/mesh/internal/damage"

func (h *host) Updating(stream string) error { return damage.KeepSettings(h.folder.dir, stream) }
