package topology_test

import (
	"testing"

	"github.com/stagebell/stagebell/internal/topology"
	"github.com/stagebell/stagebell/subjects"
)

func TestEverySubjectOfAnyNamespaceIsReservedAndNoInboxIs(t *testing.T) {
	n := subjects.Namespace("other")
	for _, subject := range []string{
		n.Input("m", ""), n.Start("m"), n.Answer("r", "f"), topology.Summon(n, "a", "r", "t"), topology.Write(n, "a", "r"), topology.Cancel(n, "a", "r", "t"),
		topology.Worker(n, "a"), topology.Pull(n, "a"), n.Event("m", "r", "t"), n.Tokens("r"), n.Outbox("m", "t"), n.Refused(), topology.Record(n, "r"), topology.Memory(n, "k"),
		topology.Value(n, "r.v.0"), topology.Catalog(n), topology.Coordinator(n, "c"), topology.API(n, topology.APICancel), topology.SubmitterAPI(n, "s", topology.APIStart),
		topology.Archive(n), topology.Revision(n, "r"), topology.Meta(n, "k"),
	} {
		if !topology.Reserved(subject) {
			t.Errorf("%s is not reserved", subject)
		}
	}
	for _, subject := range []string{"_INBOX.abc.1", "_INBOX.worker.abc", "_R_.abc.def", "team.inbox.abc", "reply"} {
		if topology.Reserved(subject) {
			t.Errorf("%s is reserved", subject)
		}
	}
}
