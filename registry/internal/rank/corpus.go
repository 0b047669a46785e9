package rank

import "slices"

// Corpus searches many indexes as one. The zero value is empty and ready.
// Searches may run together, but not during an Update.
type Corpus struct {
	indexes []*Index
	members map[*Index]*member
	terms   map[string]*occurrences
	size    int
}

// member is an index's place in the corpus: its position in the list last
// given to Update, and the number of documents before it.
type member struct{ position, offset int32 }

type occurrences struct {
	count    int
	segments []segment
}

type segment struct {
	*member
	postings []posting
}

// Update makes the corpus hold just these indexes. It works on the terms of
// those that came or went, and leaves the others be.
func (c *Corpus) Update(indexes []*Index) {
	if c.terms == nil {
		c.terms = map[string]*occurrences{}
	}
	gone := c.members
	c.indexes = indexes
	c.members, c.size = make(map[*Index]*member, len(indexes)), 0
	for i, x := range indexes {
		m := gone[x]
		if m == nil {
			m = c.enter(x)
		}
		delete(gone, x)
		m.position, m.offset = int32(i), int32(c.size)
		c.members[x] = m
		c.size += len(x.names)
	}

	touched := map[string]*occurrences{}
	for x, m := range gone {
		m.position = -1
		for term, postings := range x.postings {
			touched[term] = c.terms[term]
			touched[term].count -= len(postings)
		}
	}
	for term, o := range touched {
		o.segments = slices.DeleteFunc(o.segments, func(s segment) bool { return s.position < 0 })
		if o.count == 0 {
			delete(c.terms, term)
		}
	}
}

func (c *Corpus) enter(x *Index) *member {
	m := new(member)
	for term, postings := range x.postings {
		o := c.terms[term]
		if o == nil {
			o = new(occurrences)
			c.terms[term] = o
		}
		o.count += len(postings)
		o.segments = append(o.segments, segment{m, postings})
	}
	return m
}
