// Package access makes the keys of a mesh's users, and the server configuration that confines each.
//
// Permissions alone cannot confine a user. The server does not check reply subjects, so JetStream's
// reply to a pull or a publish could land on a run's record or pass for an answer, and users of one
// account share their inboxes. So each confined user has an account of its own, which imports only
// what its role needs. Replies go back to that account, where they reach nothing that the user could not.
package access

import (
	"slices"
	"strings"

	"github.com/stagebell/stagebell/internal/topology"
	"github.com/stagebell/stagebell/subjects"
)

// Role is what a user may do.
type Role string

// The roles.
const (
	Operator    Role = "operator"
	Coordinator Role = "coordinator"
	Submitter   Role = "submitter"
	Approver    Role = "approver"
	Observer    Role = "observer"
	Worker      Role = "worker"
)

// A new folder has one user of each of these roles.
var initialRoles = []Role{Operator, Coordinator, Submitter, Approver, Observer}

// confined roles live outside the mesh's account.
func (r Role) confined() bool { return r != Operator && r != Coordinator }

var (
	submitterEndpoints = topology.SubmitterEndpoints()
	approverEndpoints  = []topology.Endpoint{
		topology.APIAnswer, topology.APIPut, topology.APIShow, topology.APIWait, topology.APIHistory, topology.APIList, topology.APIGet,
		topology.APIText, topology.APIRole, topology.APITranscript,
	}
)

// observed begins each endpoint that changes nothing.
const observed = "read."

// May reports whether a role has an endpoint. On NATS the server decides the same, by the role's imports.
func (r Role) May(e topology.Endpoint) bool {
	switch r {
	case Submitter:
		return slices.Contains(submitterEndpoints, e)
	case Approver:
		return slices.Contains(approverEndpoints, e)
	case Observer:
		return strings.HasPrefix(string(e), observed)
	}
	return !r.confined()
}

// grant is all that a confined user may reach.
type grant struct {
	sends []route
	hears []string
	// watches is for a user that is sent every worker's tokens.
	watches bool
}

// route takes what the user publishes on one subject to a subject in the mesh's account.
type route struct{ from, to string }

func (g *grant) send(subjects ...string) {
	for _, subject := range subjects {
		g.sends = append(g.sends, route{subject, subject})
	}
}

// relayed is what may follow [topology.Via]. The first is the pulls.
func relayed(ns subjects.Namespace) []string {
	return []string{topology.Pull(ns, "*"), "$JS.ACK.>", topology.Worker(ns, "*"), topology.Write(ns, "*", "*")}
}

func (u *User) grant(ns subjects.Namespace) (g grant) {
	switch u.Role {
	case Submitter:
		for _, start := range []string{ns.Input("*", ""), ns.Input("*", "*"), ns.Start("*")} {
			g.sends = append(g.sends, route{start, topology.StartBy(start, u.Name)})
		}
		for _, e := range submitterEndpoints {
			g.sends = append(g.sends, route{topology.API(ns, e), topology.SubmitterAPI(ns, u.Name, e)})
		}
	case Approver:
		g.send(ns.Answer("*", ""), ns.Answer("*", "*"))
		for _, e := range approverEndpoints {
			g.send(topology.API(ns, e))
		}
		g.hears, g.watches = []string{ns.Event("*", "*", "*")}, true
	case Observer:
		g.send(topology.API(ns, observed+">"))
		g.hears, g.watches = []string{ns.Event("*", "*", "*")}, true
	case Worker:
		for _, agent := range u.Agents {
			g.send(topology.Worker(ns, agent), topology.Write(ns, agent, "*"), topology.Pull(ns, agent))
			g.send(topology.Acks(ns, agent)...)
			g.sends = append(g.sends, route{topology.PullIn(ns, "*", agent), topology.Pull(ns, agent)}) // from behind a leaf node
			g.hears = append(g.hears, topology.Cancel(ns, agent, "*", "*"))
			if topology.WorkflowOf(agent) == "" { // it may be a workflow
				for _, rest := range relayed(ns) {
					g.sends = append(g.sends, route{topology.Via(ns, agent) + rest, topology.Relay(ns, agent) + rest})
				}
				g.hears = append(g.hears, topology.Via(ns, agent)+topology.Cancel(ns, "*", "*", "*"))
			}
		}
	}
	return g
}
