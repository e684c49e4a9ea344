package topology

import "testing"

func TestOnlyAWorkflowsOwnFunctionsAreRelayed(t *testing.T) {
	const pull, ack = "$JS.API.CONSUMER.MSG.NEXT.n_SUMMONS.", "$JS.ACK."
	for subject, want := range map[string]string{
		"n.worker.desk=pay=do":                                  "desk.pay.do",
		"n.write.desk=sort=if-small.run":                        "desk.sort.if-small",
		pull + "desk=pay=undo":                                  "desk.pay.undo",
		ack + "n_SUMMONS.desk=pay=do.1.2.3.4.5":                 "desk.pay.do",
		ack + "dom.acc.n_SUMMONS.desk=pay=do.1.2.3.4.5":         "desk.pay.do",
		"n.worker.desk":                                         "",
		"n.worker.desk=writer":                                  "",
		"n.worker.desk=v2=pay=do":                               "",
		"n.worker.desks=pay=do":                                 "",
		"n.worker.desk=*=do":                                    "",
		"m.worker.desk=pay=do":                                  "",
		"n.write.other.desk=pay=do":                             "",
		"n.api.control.apply":                                   "",
		pull + "other":                                          "",
		ack + "m_SUMMONS.desk=pay=do.1.2.3.4.5":                 "",
		ack + "n_SUMMONS.desk=pay=do.n_SUMMONS.other.1.2.3.4.5": "",
	} {
		if got, agent := Relayed("n", Relay("n", "desk")+subject); agent != want || want != "" && got != subject {
			t.Errorf("%s is relayed as %q for %q, want %q", subject, got, agent, want)
		}
	}
}
