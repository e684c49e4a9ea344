package reducer

import (
	"slices"
	"strconv"
	"strings"

	"github.com/stagebell/stagebell/internal/protocol"
	"github.com/stagebell/stagebell/internal/stored"
)

// AttemptOf returns the number in a token, or 0.
func AttemptOf(token string) int {
	n, _ := strconv.Atoi(token[strings.LastIndexByte(token, '-')+1:])
	return n
}

// find returns the place of the attempt with this token, or -1.
func (r *Run) find(calls []stored.Call, token string) int {
	n := AttemptOf(token)
	i := slices.IndexFunc(calls, func(c stored.Call) bool { return c.N == n })
	if n == 0 || i < 0 || r.Token(&calls[i]) != token {
		return -1
	}
	return i
}

// OpenCall returns the attempt with this token, if it is out.
func OpenCall(record *stored.Record, token string) *stored.Call {
	if i := (&Run{Record: record}).find(record.Calls, token); i >= 0 {
		return &record.Calls[i]
	}
	return nil
}

// key is a call's idempotency key. Nothing goes into it that differs between two attempts, or between
// two children that are attempts at one call.
func (r *Run) key(c *stored.Call) string {
	if c.Key != "" {
		return c.Key
	}
	caller, branch := r.ID, strconv.Itoa(c.Index)
	if r.Parent != nil {
		caller = r.Parent.Key
	} else if r.Life != "" {
		caller += "/" + r.Life
	}
	if c.Role != stored.RoleWork {
		branch = string(c.Role) + " " + c.Callee
	} else if c.Item != "" {
		branch += " " + c.Item
	}
	return digest([]byte(caller + " " + r.visitKey() + " " + branch))
}

// visitKey sets the visit's calls apart from those of the run's other visits.
func (r *Run) visitKey() string {
	if r.Visit.Keyed != "" {
		return r.Visit.Keyed
	}
	return r.State + " " + strconv.Itoa(r.visits(r.State))
}

func (r *Run) childID(c *stored.Call) string {
	if c.Run != "" {
		return c.Run
	}
	return digest([]byte(r.ID + " " + r.Token(c)))
}

// JournalOf returns the id of the checkpoints of one of a record's calls.
func JournalOf(record *stored.Record, c *stored.Call) string {
	return protocol.JournalID(record.ID, (&Run{Record: record}).key(c))
}
