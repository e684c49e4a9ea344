package expr

import "slices"

// Reads is what expressions may read. Each list is sorted, and has no repeats.
type Reads struct {
	Fields    []string            // context fields
	Visits    []string            // states named in visits.S
	AllVisits bool                // visits is used in some other way
	Enums     map[string][]string // for an enum field, the literal values that it is compared with by == or in
	Opaque    []string            // enum fields that are also used in some other way (!=, has, under a !, …)
}

func (r *Reads) addEnum(field string, values ...string) {
	if r.Enums == nil {
		r.Enums = map[string][]string{}
	}
	r.Enums[field] = append(r.Enums[field], values...)
}

func mergeReads(exprs []*Expr) (all Reads) {
	seen := map[*Expr]bool{}
	for _, x := range exprs {
		if seen[x] {
			continue
		}
		seen[x] = true
		all.Fields = append(all.Fields, x.reads.Fields...)
		all.Visits = append(all.Visits, x.reads.Visits...)
		all.Opaque = append(all.Opaque, x.reads.Opaque...)
		all.AllVisits = all.AllVisits || x.reads.AllVisits
		for field, values := range x.reads.Enums {
			all.addEnum(field, values...)
		}
	}
	all.Fields, all.Visits, all.Opaque = sortedSet(all.Fields), sortedSet(all.Visits), sortedSet(all.Opaque)
	for field, values := range all.Enums {
		all.Enums[field] = sortedSet(values)
	}
	return all
}

func sortedSet(names []string) []string {
	slices.Sort(names)
	return slices.Compact(names)
}
