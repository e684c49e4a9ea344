package client

import (
	"context"
	"errors"
	"iter"
	"maps"
	"os"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/stagebell/stagebell/internal/apicall"
	"github.com/stagebell/stagebell/internal/protocol"
	"github.com/stagebell/stagebell/internal/topology"
	"github.com/stagebell/stagebell/schemas"
)

// scanPatience is how long the coordinator may take over a request for which it may have to read every run.
const scanPatience = time.Minute

// Filter narrows a listing by each member that is set. The zero Filter lets everything through.
type Filter struct {
	Machine string
	Status  schemas.Status
	State   string
	Thread  string
	// The run started at or after Since, and before Until.
	Since, Until time.Time
	// Where gives the present values of fields that have index: true, as text that is read by the field's type.
	Where map[string]string
	// Error is text in the run's error, and Search in its id or the first 256 bytes of its input. Case does not
	// count, and no character is a wildcard.
	Error, Search string
	// Live keeps the runs that have not ended or are held, and Held only the latter. Those are roots.
	Live, Held bool
	// Asking keeps the runs that a person may answer now, whatever else they wait for. A parent does not
	// ask for its child.
	Asking bool
	// Uncompensated keeps the runs with an undo that has failed, and Roots those that have no parent.
	Uncompensated, Roots bool

	// Period is only for [Client.UsageBy], and goes with no member but Machine. It is a day or a month in UTC, as
	// 2026-03-31 or 2026-03, whose totals are kept ready, and have no cached tokens apart. By "" they are for each of its
	// hours or days, and by "machine" for each of those, of the runs' own usage. By a field of Machine they are for the 20
	// values that have cost most, of the runs that have used anything, with their children.
	Period string

	// The rest is only for [Client.List].

	// Oldest turns the order round. Such a listing takes in runs that start while it is read, up to Until.
	Oldest bool
	// Brief leaves out what the runs wait for, which is quicker.
	Brief bool
	// Details adds the start of each run's input, what holds it back, and the listing's moment.
	Details bool
	// AsOf is such a moment. It leaves out the runs that did not pass the filter then.
	AsOf uint64
	// Texts adds each run's whole input and output, up to 32 KiB each.
	Texts bool
	// After is the [schemas.Summary.Cursor] of the run that the listing follows.
	After string
	Limit int
}

// List yields runs, child runs included, newest first. It has every change that was acknowledged before the call.
func (c *Client) List(ctx context.Context, filter Filter) iter.Seq2[schemas.Summary, error] {
	first := schemas.PageRequest{Limit: filter.Limit, Cursor: filter.After}
	return find[schemas.Summary](ctx, c, &filter, first, func(f schemas.Filter, page schemas.PageRequest) apicall.Request {
		f.AsOf = filter.AsOf
		return apicall.JSON(topology.APIList, protocol.ListRequest{
			Filter: f, Oldest: filter.Oldest, Brief: filter.Brief, Details: filter.Details, Texts: filter.Texts, PageRequest: page,
		})
	})
}

// Census counts the runs that pass a filter, by machine, state and status.
func (c *Client) Census(ctx context.Context, filter Filter) iter.Seq2[schemas.Count, error] {
	return find[schemas.Count](ctx, c, &filter, schemas.PageRequest{}, func(f schemas.Filter, page schemas.PageRequest) apicall.Request {
		return apicall.JSON(topology.APICensus, protocol.ListRequest{Filter: f, PageRequest: page})
	})
}

// UsageBy adds up what the runs that pass a filter have used, with their descendants, and counts nothing twice.
// By is "machine", "agent", "day" or an indexed field. A run belongs to the day, in zone, on which it started;
// a nil zone is UTC. The totals come in the order of their keys.
func (c *Client) UsageBy(ctx context.Context, filter Filter, by string, zone *time.Location) iter.Seq2[schemas.Total, error] {
	body := protocol.UsageRequest{By: by, Period: filter.Period}
	if zone != nil {
		body.Zone = nameOf(zone)
		_, body.OffsetSeconds = time.Now().In(zone).Zone()
	}
	return find[schemas.Total](ctx, c, &filter, schemas.PageRequest{}, func(f schemas.Filter, page schemas.PageRequest) apicall.Request {
		body := body
		body.Filter, body.PageRequest = f, page
		r := apicall.JSON(topology.APIUsage, &body)
		r.Hold = scanPatience
		return r
	})
}

// nameOf returns a zone's IANA name, or "" if it has none.
func nameOf(zone *time.Location) string {
	name := zone.String()
	if name == "Local" {
		path, _ := os.Readlink("/etc/localtime")
		_, name, _ = strings.Cut(path, "zoneinfo/")
	}
	if _, err := time.LoadLocation(name); err != nil {
		return ""
	}
	return name
}

func find[T any](ctx context.Context, c *Client, filter *Filter, first schemas.PageRequest, next func(schemas.Filter, schemas.PageRequest) apicall.Request) iter.Seq2[T, error] {
	if err := filter.check(); err != nil {
		return failed[T](err)
	}
	f := schemas.Filter{
		Machine: filter.Machine, Status: filter.Status, State: filter.State, Thread: filter.Thread,
		Since: bound(filter.Since), Until: bound(filter.Until), Where: filter.Where, Error: filter.Error, Search: filter.Search,
		Live: filter.Live, Held: filter.Held, Asking: filter.Asking, Uncompensated: filter.Uncompensated, Roots: filter.Roots,
	}
	return pages[T](ctx, c, first, func(page schemas.PageRequest) apicall.Request {
		r := next(f, page)
		if f.Error != "" || f.Search != "" {
			r.Hold = scanPatience
		}
		return r
	})
}

// check refuses what JSON would change.
func (f *Filter) check() error {
	texts := slices.AppendSeq([]string{f.State, f.Thread, f.Error, f.Search}, maps.Values(f.Where))
	if slices.ContainsFunc(texts, func(text string) bool { return !utf8.ValidString(text) }) {
		return invalid(errors.New("a filter's text must be UTF-8"))
	}
	if f.Machine != "" {
		return checkMachine(f.Machine)
	}
	return nil
}

// bound keeps the start of 1970 apart from no time at all.
func bound(t time.Time) schemas.Time {
	if t.IsZero() {
		return 0
	}
	return max(schemas.TimeOf(t), 1)
}
