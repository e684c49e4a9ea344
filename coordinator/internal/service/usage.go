package service

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/stagebell/stagebell/internal/codec"
	"github.com/stagebell/stagebell/internal/index"
	"github.com/stagebell/stagebell/internal/protocol"
	"github.com/stagebell/stagebell/schemas"
)

// keepTotals is how long a page's successors wait to be asked for. To add up for each page would take time in
// the square of the runs.
const keepTotals = time.Minute

// Usage adds up what some runs have used. A cursor names the totals that are kept, and the key to go on from.
func (s *Service) Usage(ctx context.Context, _ Principal, request *protocol.UsageRequest) (_ *schemas.Page[schemas.Total], err error) {
	token, from, whole := strings.Cut(request.Cursor, ".")
	if request.Cursor != "" && !whole {
		return nil, errCursor
	}
	kept, _ := s.totals.LoadAndDelete(token)
	totals, _ := kept.([]schemas.Total)
	if totals == nil {
		add := s.addUp
		if request.Period != "" {
			add = s.sums
		}
		if totals, err = add(ctx, request); err != nil {
			return nil, err
		}
		slices.SortFunc(totals, func(a, b schemas.Total) int { return strings.Compare(a.Key, b.Key) })
	}
	page := newPager[schemas.Total](request.Limit)
	first, _ := slices.BinarySearchFunc(totals, from, func(t schemas.Total, key string) int { return strings.Compare(t.Key, key) })
	next := rand.Text()
	for i := first; i < len(totals); i++ {
		if !page.add(totals[i], next+"."+totals[i].Key) {
			s.totals.Store(next, totals)
			time.AfterFunc(keepTotals, func() { s.totals.Delete(next) })
			break
		}
	}
	return &page.Page, nil
}

func (s *Service) addUp(ctx context.Context, request *protocol.UsageRequest) (_ []schemas.Total, err error) {
	zone := time.FixedZone("", request.OffsetSeconds)
	switch by := request.By; {
	case by == "":
		err = invalid(errors.New("say what to add up by: machine, agent, day or an indexed field"))
	case by == schemas.ByDay && request.Zone != "":
		zone, err = time.LoadLocation(request.Zone)
		err = invalid(err)
	case by == schemas.ByDay && (request.OffsetSeconds%(15*60) != 0 || max(request.OffsetSeconds, -request.OffsetSeconds) > 24*3600):
		err = invalid(errors.New("offsetSeconds must be whole quarters of an hour, and at most a day"))
	case by != schemas.ByMachine && by != schemas.ByAgent && by != schemas.ByDay:
		_, err = s.Catalog.IndexedFields(ctx, "", by)
	}
	if err != nil {
		return nil, err
	}
	q, err := s.query(ctx, request.Filter)
	if err != nil {
		return nil, err
	}
	return s.Store.Index.Usage(ctx, q, request.By, zone)
}

// sums returns the totals that are kept ready for a period.
func (s *Service) sums(ctx context.Context, request *protocol.UsageRequest) (_ []schemas.Total, err error) {
	machine, byField := request.Machine, request.By != "" && request.By != schemas.ByMachine
	switch {
	case !index.IsPeriod(request.Period):
		err = invalid(fmt.Errorf("the period is %q: give a day or a month, such as 2026-03-31 or 2026-03", codec.Cut(request.Period, 40)))
	case schemas.JSON(request.Filter) != schemas.JSON(schemas.Filter{Machine: machine}):
		err = invalid(errors.New("a period goes with no filter but a machine"))
	case byField && machine == "":
		err = invalid(errors.New("a period's totals by a field are those of one machine: name it"))
	case byField:
		_, err = s.Catalog.IndexedFields(ctx, machine, request.By)
	}
	if err == nil {
		_, err = s.query(ctx, request.Filter)
	}
	if err != nil {
		return nil, err
	}
	return s.Store.Index.Sums(ctx, request.Period, machine, request.By)
}
