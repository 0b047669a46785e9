package registry

import (
	"cmp"
	"context"
	"fmt"
	"iter"
	"slices"
	"strings"

	"github.com/mcpvisor/mcpvisor/commands"
)

const (
	defaultLimit = 10
	maxQuery     = 4096
)

// Query says what to search for.
type Query struct {
	// Text is a task or some keywords, of up to 4 KiB. Empty text browses by name.
	Text string
	// Group, if set, is the only group that is searched.
	Group string
	// Limit is the size of the page. The default is 10.
	Limit int
	// Cursor is the Next of the page before, for the same text, group and scope.
	Cursor string
}

// Page is part of a search's results, best first.
type Page struct {
	Hits []Hit `json:"tools"`
	// Next is empty on the last page.
	Next string `json:"next_cursor,omitempty"`
}

// Hit is enough of an operation to choose it by.
type Hit struct {
	Name     string `json:"name"`
	Group    string `json:"group,omitempty"`
	Summary  string `json:"summary,omitempty"`
	ReadOnly bool   `json:"read_only,omitempty"`
}

// Search returns the operations that the caller may see and that fit the query.
// It waits for lazy servers as [Registry.List] does.
//
// Paging never repeats an operation, nor skips one that was there throughout.
// Browsing goes on through any change of the catalogue. A ranked search goes on
// unless a change has altered which operations belong on the pages already
// given; then the error matches [ErrInvalidCursor].
func (r *Registry) Search(ctx context.Context, q Query) (_ Page, err error) {
	defer recoverInto(&err)
	if len(q.Text) > maxQuery || q.Limit < 0 {
		return Page{}, fmt.Errorf("%w: a query has at most %d bytes, and a limit that is not negative", commands.ErrInvalidArguments, maxQuery)
	}
	q.Text, q.Limit = strings.TrimSpace(q.Text), cmp.Or(q.Limit, defaultLimit)
	from, err := openCursor(q, r.policy.ScopeKey(ctx))
	if err != nil {
		return Page{}, err
	}
	r.listLazy(ctx)
	if err := ctx.Err(); err != nil {
		return Page{}, err
	}
	keep := func(op *Operation) bool {
		return (q.Group == "" || op.Group == q.Group) && !op.AppOnly && r.visible(ctx, op)
	}
	if q.Text == "" {
		// Browsing jumps to the last name, so it has no earlier hits to skip.
		rest := r.catalogue.snapshot().after(from.last, keep)
		return nextPage(rest, cursor{binding: from.binding}, q.Limit)
	}
	return nextPage(r.catalogue.ranked(q.Text, keep), from, q.Limit)
}

// nextPage skips the hits that came before from, and returns up to limit more.
// It fails if the skipped hits are not those that the earlier pages had.
func nextPage(hits iter.Seq[*Operation], from cursor, limit int) (Page, error) {
	page := Page{Hits: []Hit{}}
	skipped := cursor{binding: from.binding}
	at := from
	for op := range hits {
		if skipped.given < from.given {
			skipped.advance(op.Name)
			continue
		}
		if len(page.Hits) == limit {
			page.Next = at.String()
			break
		}
		at.advance(op.Name)
		page.Hits = append(page.Hits, Hit{op.Name, op.Group, op.Summary, op.ReadOnly})
	}
	if skipped.given != from.given || skipped.digest != from.digest {
		return Page{}, fmt.Errorf("%w: the results have changed; search again without it", ErrInvalidCursor)
	}
	return page, nil
}

// after yields the operations that keep accepts and that follow name.
func (s *snapshot) after(name string, keep func(*Operation) bool) iter.Seq[*Operation] {
	all := s.sorted()
	i, found := slices.BinarySearchFunc(all, name, func(op *Operation, name string) int { return strings.Compare(op.Name, name) })
	if found {
		i++
	}
	return func(yield func(*Operation) bool) {
		for _, op := range all[i:] {
			if keep(op) && !yield(op) {
				return
			}
		}
	}
}
