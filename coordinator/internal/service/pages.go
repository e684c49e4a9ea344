package service

import (
	"errors"
	"slices"
	"strings"

	"github.com/stagebell/stagebell/schemas"
)

var errCursor = invalid(errors.New("the cursor is not one that a page gave"))

// pager fills one page, up to a count and a size.
type pager[T any] struct {
	schemas.Page[T]
	limit, bytes int
}

func newPager[T any](limit int) *pager[T] {
	return &pager[T]{Page: schemas.Page[T]{Items: []T{}}, limit: pageLimit(limit)}
}

func pageLimit(limit int) int {
	const most = 1000
	if limit <= 0 {
		return most
	}
	return min(limit, most)
}

// add reports false if the item must wait for the next page, which its cursor then begins.
func (p *pager[T]) add(item T, cursor string) bool {
	p.bytes += len(schemas.JSON(&item)) + 1
	if len(p.Items) == p.limit || len(p.Items) > 0 && p.bytes > schemas.MaxMessageBytes*9/10 {
		p.Next = cursor
		return false
	}
	p.Items = append(p.Items, item)
	return true
}

// pageOf returns a page of some items, in the order of their cursors.
func pageOf[T any](items []T, request schemas.PageRequest, cursor func(T) string) *schemas.Page[T] {
	slices.SortFunc(items, func(a, b T) int { return strings.Compare(cursor(a), cursor(b)) })
	page := newPager[T](request.Limit)
	for _, item := range items {
		if cursor(item) >= request.Cursor && !page.add(item, cursor(item)) {
			break
		}
	}
	return &page.Page
}
