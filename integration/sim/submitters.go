package sim

import (
	"encoding/json"

	"github.com/stagebell/stagebell/internal/protocol"
	"github.com/stagebell/stagebell/internal/topology"
	"github.com/stagebell/stagebell/schemas"
)

// owner starts some of the runs, and stranger none.
const owner, stranger = "submitter", "submitter-b"

// submitters ask for what is not theirs, whenever a run waits. The ledger knows of no such answer or cancel, and so
// would also find one that was carried out in silence.
var submitters = feature{
	reaches: []string{"stranger turned away", "owner's answer refused", "owner reads its history"},
	begin: func(m *mesh) {
		m.onEvent(func(r revision, e *schemas.Event) {
			if e.Type != schemas.EventWaiting || len(e.Fields) == 0 || m.calmed() || !m.chance(20) {
				return
			}
			answer := protocol.AnswerRequest{Run: r.id, Request: m.name("stray"), Given: protocol.Given{Text: map[string]string{e.Fields[0]: "stray"}}}
			endpoint, request := topology.APIAnswer, any(&answer)
			if m.chance(70) {
				endpoint, request = pick(m.dice, topology.APICancel, topology.APIShow, topology.APIHistory), &protocol.CancelRequest{Run: r.id}
			}
			m.readAs(stranger, r.id, endpoint, request, new(json.RawMessage), func(err error) {
				m.reach("stranger turned away")
				must(schemas.CodeOf(err) == schemas.CodeNotFound, owners, "a stranger's %s gives %v", endpoint, err)
			})
			if r.record.Submitter != owner {
				return
			}
			m.readAs(owner, r.id, topology.APIAnswer, &answer, new(json.RawMessage), func(err error) {
				m.reach("owner's answer refused")
				must(err != nil, owners, "a submitter gives a field that is not asked of it")
			})
			m.readAs(owner, r.id, topology.APIHistory, &protocol.HistoryRequest{Run: r.id}, new(json.RawMessage), func(err error) {
				if err == nil { // else it has been purged
					m.reach("owner reads its history")
				}
			})
		})
	},
}
