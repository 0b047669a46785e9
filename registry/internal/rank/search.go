package rank

import (
	"container/heap"
	"iter"
	"math"
	"slices"
	"sync"
)

// Match is a document: the position of its index in the corpus, and its own in that index.
type Match struct {
	Index, Doc int32
	score      float32
}

// Results is the matches of one search. It does not depend on the corpus any more.
type Results struct {
	indexes []*Index
	matches []Match
	cells   []cell
}

// cell is a document's score, and what the latest concept to match gave to it.
type cell struct {
	score, latest float32
	concept       int32
}

var resultsPool = sync.Pool{New: func() any { return new(Results) }}

// Search scores every document against the query.
func (c *Corpus) Search(query string) *Results {
	r := resultsPool.Get().(*Results)
	r.indexes, r.matches = c.indexes, r.matches[:0]
	r.cells = append(r.cells[:0], make([]cell, c.size)...)
	for i, concept := range parseQuery(query) {
		ceiling := c.rarity(c.terms[concept[0].term])
		for _, v := range concept {
			if o := c.terms[v.term]; o != nil {
				// A rare synonym of a common word must not score higher than the word itself.
				r.score(o, int32(i), v.weight*min(c.rarity(o), ceiling))
			}
		}
	}
	cells := r.cells
	for i, x := range c.indexes {
		for doc, cell := range cells[:len(x.names)] {
			if cell.score > 0 {
				r.matches = append(r.matches, Match{int32(i), int32(doc), cell.score})
			}
		}
		cells = cells[len(x.names):]
	}
	return r
}

// rarity is the square root of BM25's inverse document frequency. Descriptions
// are short, so a word that is rare among them is often only incidental.
func (c *Corpus) rarity(o *occurrences) float32 {
	var count float64
	if o != nil {
		count = float64(o.count)
	}
	return float32(math.Sqrt(math.Log(1 + (float64(c.size)-count+0.5)/(count+0.5))))
}

func (r *Results) score(o *occurrences, concept int32, weight float32) {
	for _, s := range o.segments {
		cells := r.cells[s.offset:]
		for _, p := range s.postings {
			cell := &cells[p.doc]
			if cell.concept != concept {
				cell.concept, cell.latest = concept, 0
			}
			gain := max(weight*p.strength, cell.latest)
			cell.score += gain - cell.latest
			cell.latest = gain
		}
	}
}

// filterAfter is how many matches keep may refuse one by one. After that, filtering
// all the rest in one pass is cheaper than taking each off the heap.
const filterAfter = 32

// Best yields the matches that keep accepts, best first and then by name. It
// sorts only as far as it is read, and can be ranged over once.
func (r *Results) Best(keep func(Match) bool) iter.Seq[Match] {
	return func(yield func(Match) bool) {
		defer func() {
			r.indexes = nil
			resultsPool.Put(r)
		}()
		q := (*queue)(r)
		heap.Init(q)
		refused, filtered := 0, false
		for q.Len() > 0 {
			best := r.matches[0]
			heap.Pop(q)
			if filtered || keep(best) {
				if !yield(best) {
					return
				}
				continue
			}
			refused++
			if refused == filterAfter {
				r.matches = slices.DeleteFunc(r.matches, func(m Match) bool { return !keep(m) })
				heap.Init(q)
				filtered = true
			}
		}
	}
}

// queue is the matches as a heap that only shrinks.
type queue Results

func (q *queue) Len() int      { return len(q.matches) }
func (q *queue) Swap(i, j int) { q.matches[i], q.matches[j] = q.matches[j], q.matches[i] }
func (q *queue) Push(any)      {}

func (q *queue) Pop() any {
	q.matches = q.matches[:len(q.matches)-1]
	return nil
}

func (q *queue) Less(i, j int) bool {
	a, b := &q.matches[i], &q.matches[j]
	if a.score != b.score {
		return a.score > b.score
	}
	return q.indexes[a.Index].names[a.Doc] < q.indexes[b.Index].names[b.Doc]
}
