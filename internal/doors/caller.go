// Package doors is what the doors for models share, which are MCP and A2A beneath it. They reach the service on NATS,
// so they are the same in a coordinator's process and in any other.
//
// Each request tells the service that it is a model's. So it is the service that hides private fields, and that
// refuses any answer but one to a question for the submitter.
package doors

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/nats-io/nats.go"

	"github.com/stagebell/stagebell/internal/access"
	"github.com/stagebell/stagebell/internal/apicall"
	"github.com/stagebell/stagebell/internal/codec"
	"github.com/stagebell/stagebell/internal/protocol"
	"github.com/stagebell/stagebell/internal/topology"
	"github.com/stagebell/stagebell/schemas"
	"github.com/stagebell/stagebell/subjects"
)

// Config is what a process has for its doors.
type Config struct {
	// Offer names the machines and agents whose runs can be reached.
	Offer []string
	// Descriptions are those of agents and presets, which only their files have.
	Descriptions map[string]string
	// Version is the program's.
	Version string
}

// Mesh is what a door leads to.
type Mesh struct {
	Config
	line apicall.Line
}

// NewMesh takes a namespace that has been checked.
func NewMesh(nc *nats.Conn, namespace string, config Config) *Mesh {
	return &Mesh{config, apicall.Line{Conn: nc, Namespace: subjects.Namespace(namespace), Patience: apicall.Patience}}
}

// Caller is a model that asks in a user's name.
type Caller struct {
	*Mesh
	who access.Principal
	// vouched says that the connection is a coordinator's, whose word for the principal counts. Otherwise its key says who asks.
	vouched bool
}

// Vouch returns the caller for a principal. The connection must be a coordinator's.
func (m *Mesh) Vouch(who access.Principal) *Caller {
	who.Model = true
	return &Caller{Mesh: m, who: who, vouched: true}
}

// KeyHolder returns the caller that has the connection's own key.
func (m *Mesh) KeyHolder(ctx context.Context) (*Caller, error) {
	c := &Caller{Mesh: m, who: access.Principal{Model: true}}
	reply, err := apicall.Ask[protocol.RoleReply](ctx, c.send, apicall.JSON(topology.APIRole, struct{}{}))
	if schemas.CodeOf(err) == schemas.CodeRefused {
		err = fmt.Errorf("%w: unless the key is a worker's, run `stagebell access` again, and restart serve or reload the server", err)
	}
	if err != nil {
		return nil, err
	}
	c.who.Role = access.Role(reply.Role)
	return c, nil
}

// User is the name of the caller's token, if it has one.
func (c *Caller) User() string { return c.who.User }

// May reports whether the caller's role has an operation.
func (c *Caller) May(e topology.Endpoint) bool { return c.who.Role == "" || c.who.Role.May(e) }

// Person returns the user itself, from whom nothing is hidden, or nil if its role cannot answer for a user.
// Nothing that it is given may reach the model.
func (c *Caller) Person() *Caller {
	if c.who.Role == access.Submitter || !c.May(topology.APIAnswer) {
		return nil
	}
	person := *c
	person.who.Model = false
	return &person
}

// Allow refuses an operation that the caller's role lacks.
func (c *Caller) Allow(e topology.Endpoint) error {
	if c.May(e) {
		return nil
	}
	return fmt.Errorf("the role %s has %w for %s", c.who.Role, ErrNoPermission, e.Verb())
}

// ErrNoPermission is in the refusal of a role.
var ErrNoPermission = protocol.Errorf(schemas.CodeRefused, "no permission")

// Invalid refuses what cannot be read.
func Invalid(format string, args ...any) error {
	return protocol.Errorf(schemas.CodeInvalid, format, args...)
}

// Machine describes one that is offered. Its description is never empty.
func (c *Caller) Machine(ctx context.Context, name string) (*protocol.Machine, error) {
	if err := c.CheckOffered(name); err != nil {
		return nil, err
	}
	m, err := apicall.Ask[protocol.Machine](ctx, c.send, apicall.JSON(topology.APIMachine, protocol.MachineRequest{Name: name}))
	if err == nil {
		m.Description = cmp.Or(m.Description, c.Descriptions[name], "Runs "+name+".")
	}
	return m, err
}

// CheckOffered refuses any other name as not found.
func (m *Mesh) CheckOffered(name string) error {
	if slices.Contains(m.Offer, name) {
		return nil
	}
	return protocol.Errorf(schemas.CodeNotFound, "%q is not offered: --offer must name it", codec.Cut(name, schemas.MaxNameLength))
}

// send adds who asks.
func (c *Caller) send(ctx context.Context, r apicall.Request) ([]byte, error) {
	if err := c.Allow(r.Endpoint); err != nil {
		return nil, err
	}
	if r.Header == nil {
		r.Header = nats.Header{}
	}
	if c.vouched {
		r.Forwarded = true
		r.Header.Set(protocol.PrincipalHeader, schemas.JSON(c.who))
	} else if c.who.Model {
		r.Header.Set(protocol.ModelHeader, "true")
	}
	return c.line.Send(ctx, r)
}
