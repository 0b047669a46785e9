// Package rank orders tools by how well they fit a task, with BM25 over
// weighted fields. Indexes are built apart and searched together.
package rank

import "cmp"

// Document is the text of one tool.
type Document struct {
	// Name is unique, and breaks ties. Alias is a second name, or empty.
	Name, Alias                        string
	Group, Title, Summary, Description string
	Parameters                         []string
	// Examples are requests that the tool serves.
	Examples []string
}

// A field's weight, its usual length in terms, and how much being longer than
// that counts against it. The lengths are fixed so that no index depends on another.
type field struct{ weight, usual, slope float32 }

var (
	nameField        = field{3, 3, 0.5}
	groupField       = field{1, 1, 0}
	titleField       = field{1, 3, 0.5}
	summaryField     = field{1.5, 8, 0.5}
	descriptionField = field{1, 25, 0.5}
	parameterField   = field{0.4, 30, 0.75}
	// Examples hold many incidental words. With more weight, the tools that
	// have examples would push those that have none off the page.
	exampleField = field{0.5, 25, 0.5}
)

const (
	saturation = 3
	// maxText is how much of one text is indexed.
	maxText = 8192
	// minPrefix is the fewest letters that find a word of a name.
	minPrefix = 3
)

// Index is a set of documents. It never changes.
type Index struct {
	names    []string
	postings map[string][]posting
}

type posting struct {
	doc      int32
	strength float32 // from 0 to 1
}

// Indexer builds indexes one after another, and stems each word once for them
// all. Its zero value is ready to use.
type Indexer struct{ known stems }

// Index indexes docs.
func (b *Indexer) Index(docs []Document) *Index {
	if b.known == nil {
		b.known = stems{}
	}
	x := &Index{names: make([]string, len(docs)), postings: map[string][]posting{}}
	var terms []string
	frequency := map[string]float32{}
	add := func(f field, texts ...string) {
		terms = terms[:0]
		for _, text := range texts {
			terms = b.known.appendTerms(terms, text[:min(len(text), maxText)])
		}
		each := f.weight / (1 - f.slope + f.slope*float32(len(terms))/f.usual)
		for _, term := range terms {
			frequency[term] += each
		}
	}
	for i, doc := range docs {
		x.names[i] = doc.Name
		short := cmp.Or(doc.Alias, doc.Name)
		clear(frequency)
		add(nameField, short)
		add(groupField, doc.Group)
		add(titleField, doc.Title)
		add(summaryField, doc.Summary)
		add(descriptionField, doc.Description)
		add(parameterField, doc.Parameters...)
		add(exampleField, doc.Examples...)
		frequency[exactTerm(short)] = 1
		frequency[exactTerm(doc.Name)] = nameField.weight
		for word := range words(short) {
			for n := minPrefix; n < min(len(word), maxWord); n++ {
				frequency[prefixTerm(word[:n])] = nameField.weight
			}
		}
		for term, f := range frequency {
			x.postings[term] = append(x.postings[term], posting{int32(i), f / (f + saturation)})
		}
	}
	return x
}
