package subjects_test

import (
	"testing"

	"github.com/stagebell/stagebell/subjects"
)

func TestEverySubjectOfAnyNamespaceIsReservedAndNoInboxIs(t *testing.T) {
	n := subjects.Namespace("other")
	for _, subject := range []string{
		n.Input("m", ""), n.Start("m"), n.Answer("r", "f"), n.Summon("a", "r", "t"), n.Write("a", "r"), n.Cancel("a", "r", "t"),
		n.Worker("a"), n.Pull("a"), n.Event("m", "r", "t"), n.Tokens("r"), n.Outbox("m", "t"), n.Refused(), n.Record("r"), n.Memory("k"),
		n.Value("r.v.0"), n.Catalog(), n.Coordinator("c"), n.API(subjects.APICancel), n.SubmitterAPI("s", subjects.APIStart),
	} {
		if !subjects.Reserved(subject) {
			t.Errorf("%s is not reserved", subject)
		}
	}
	for _, subject := range []string{"_INBOX.abc.1", "_INBOX.worker.abc", "_R_.abc.def", "team.inbox.abc", "reply"} {
		if subjects.Reserved(subject) {
			t.Errorf("%s is reserved", subject)
		}
	}
}
