package registry

import (
	"encoding/json"
	"iter"
	"slices"
	"sync"

	"github.com/mcpvisor/mcpvisor/registry/internal/rank"
)

// searchIndex is brought up to date by the first search after a change. Nothing
// but a ranked search takes its lock.
type searchIndex struct {
	mu     sync.RWMutex
	of     *snapshot
	corpus rank.Corpus
}

// ranked yields the operations that fit the text and that keep accepts, best first.
func (c *catalogue) ranked(text string, keep func(*Operation) bool) iter.Seq[*Operation] {
	x := &c.index
	x.update(c.snapshot())
	x.mu.RLock()
	groups, results := x.of.groups, x.corpus.Search(text)
	x.mu.RUnlock()

	// keep calls the policy, so it runs only here, after the lock is released.
	return func(yield func(*Operation) bool) {
		for m := range results.Best(func(m rank.Match) bool { return keep(groups[m.Index].ops[m.Doc]) }) {
			if !yield(groups[m.Index].ops[m.Doc]) {
				return
			}
		}
	}
}

// covers reports whether the index is of s or of a later snapshot. The caller holds the lock.
func (x *searchIndex) covers(s *snapshot) bool { return x.of != nil && x.of.reading >= s.reading }

// update indexes the groups of s that are new.
func (x *searchIndex) update(s *snapshot) {
	x.mu.RLock()
	covered := x.covers(s)
	x.mu.RUnlock()
	if covered {
		return
	}
	x.mu.Lock()
	defer x.mu.Unlock()
	if x.covers(s) {
		return
	}
	indexes := make([]*rank.Index, len(s.groups))
	var indexer rank.Indexer
	for i, g := range s.groups {
		if g.index == nil {
			g.index = indexer.Index(documents(g.ops))
		}
		indexes[i] = g.index
	}
	x.corpus.Update(indexes)
	x.of = s
}

func documents(ops []*Operation) []rank.Document {
	docs := make([]rank.Document, len(ops))
	for i, op := range ops {
		docs[i] = rank.Document{Name: op.Name, Group: op.Group, Title: op.Title, Description: op.Description}
		if hasOwnSummary(op) {
			docs[i].Summary = op.Summary
		}
		if op.Tool != nil {
			docs[i].Alias = op.Tool.OriginalName
			docs[i].Examples = op.Tool.Examples
		}
		var input parameter
		_ = json.Unmarshal(op.InputSchema, &input) // a part of another shape is skipped, and the rest is still read
		docs[i].Parameters = input.appendTexts(nil)
	}
	return docs
}

// hasOwnSummary reports whether the summary was written apart from the description.
// One that only repeats its start is not indexed, or those words would count twice.
func hasOwnSummary(op *Operation) bool {
	return op.Summary != op.Description && op.Summary != summarize(op.Description, op.Title)
}

// parameter is the parts of a schema that hold words.
type parameter struct {
	Description string                `json:"description"`
	Enum        []json.RawMessage     `json:"enum"`
	Properties  map[string]*parameter `json:"properties"`
	Items       *parameter            `json:"items"`
	AnyOf       []*parameter          `json:"anyOf"`
	OneOf       []*parameter          `json:"oneOf"`
}

func (p *parameter) appendTexts(texts []string) []string {
	if p == nil {
		return texts
	}
	texts = append(texts, p.Description)
	for _, value := range p.Enum {
		texts = append(texts, string(value))
	}
	for name, property := range p.Properties {
		texts = property.appendTexts(append(texts, name))
	}
	for _, branch := range slices.Concat(p.AnyOf, p.OneOf) {
		texts = branch.appendTexts(texts)
	}
	return p.Items.appendTexts(texts)
}
