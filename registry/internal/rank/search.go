package rank

import (
	"cmp"
	"iter"
	"math"
	"slices"
	"strings"
)

type match struct {
	score      float32
	index, doc int32
}

// Search yields the position of each matching document and of its index, best first.
func Search(indexes []*Index, query string) iter.Seq2[int, int] {
	return func(yield func(index, doc int) bool) {
		terms := stemmer{}.appendTerms(nil, query)
		slices.Sort(terms)
		total, counts := 0, map[string]int{}
		for _, x := range indexes {
			total += len(x.names)
			for _, term := range terms {
				counts[term] += len(x.postings[term])
			}
		}
		var matches []match
		for i, x := range indexes {
			scores := make([]float32, len(x.names))
			for _, term := range terms {
				rarity := float32(math.Log(1 + float64(total)/float64(1+counts[term])))
				for _, p := range x.postings[term] {
					scores[p.doc] += rarity * p.strength
				}
			}
			for _, doc := range x.exact[strings.ToLower(query)] {
				scores[doc] += 1000
			}
			for doc, score := range scores {
				if score > 0 {
					matches = append(matches, match{score, int32(i), int32(doc)})
				}
			}
		}
		slices.SortFunc(matches, func(a, b match) int {
			return cmp.Or(cmp.Compare(b.score, a.score), cmp.Compare(indexes[a.index].names[a.doc], indexes[b.index].names[b.doc]))
		})
		for _, m := range matches {
			if !yield(int(m.index), int(m.doc)) {
				return
			}
		}
	}
}
