package gateway

import (
	"context"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/stagebell/stagebell/client"
	"github.com/stagebell/stagebell/schemas"
)

// pauser is for the template "pause".
type pauser struct {
	Name   string
	Paused bool
	Back   string // where it stands: on its "machine"'s page, or in an "agent"'s or a "line"'s row
}

type agentRow struct {
	schemas.AgentStatus
	Pause pauser
}

// Unserved reports whether calls wait that nobody will take.
func (a agentRow) Unserved() bool { return len(a.Workers) == 0 && a.Queued > 0 }

// lineRow is a machine whose runs wait to begin.
type lineRow struct {
	Queued int
	Pause  pauser
}

func (s *site) workers(r *http.Request) (*page, error) {
	agents, err := collect(s.c.Workers(r.Context()))
	if err != nil {
		return nil, err
	}
	var v struct {
		Agents []agentRow
		Lines  []lineRow
		// Problem is why the lines are not known. Any coordinator knows the workers, but only a leader those.
		Problem error
	}
	for _, unserved := range []bool{true, false} {
		for _, a := range agents {
			if row := (agentRow{a, pauser{Name: a.Agent, Paused: a.Delay == schemas.DelayPause, Back: "agent"}}); row.Unserved() == unserved {
				v.Agents = append(v.Agents, row)
			}
		}
	}
	v.Lines, v.Problem = s.lines(r)
	return &page{template: "workers", Title: "Workers", Tab: "workers", Live: true, Body: v}, nil
}

func (s *site) lines(r *http.Request) (lines []lineRow, _ error) {
	ctx, cancel := context.WithTimeout(r.Context(), 2*time.Second)
	defer cancel()
	queued, err := collect(s.c.Census(ctx, client.Filter{Status: schemas.StatusQueued}))
	if err != nil {
		return nil, err
	}
	definitions, err := collect(s.c.Machines(ctx, ""))
	for _, d := range definitions {
		own := slices.DeleteFunc(slices.Clone(queued), func(c schemas.Count) bool { return c.Machine != d.Name })
		if d.Machine && d.Paused || len(own) > 0 {
			lines = append(lines, lineRow{tallyOf(own).All, pauser{Name: d.Name, Paused: d.Paused, Back: "line"}})
		}
	}
	return lines, err
}

// setPause pauses or resumes. The form says which, so one that is sent twice does not undo itself.
func (s *site) setPause(r *http.Request) (*page, error) {
	name, set, from := r.PathValue("name"), s.c.Resume, r.URL.Query().Get("back")
	if strings.HasPrefix(r.URL.Path, "/pause/") {
		set = s.c.Pause
	}
	back := "/workers#" + url.PathEscape(from+"."+name)
	if from == "machine" {
		back = link("/machines/" + name)
	}
	return &page{redirect: back}, set(r.Context(), name)
}
