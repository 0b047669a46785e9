package rank

const (
	// maxConcepts is how many words of a query count.
	maxConcepts = 64
	// shortQuery is the most words at which synonyms have their whole weight.
	shortQuery = 4
	// minRoot is the fewest letters at the start of a word that match as a word of their own.
	minRoot = 4
)

// How much a match counts that is not the word itself.
const (
	synonymWeight = 0.75
	rootWeight    = 0.75
	prefixWeight  = 0.4
	// exactWeight puts a tool first when the query is its name.
	exactWeight = 1000
)

// A concept is one word of a query, as the terms that can match it. A document
// scores for the best of them only.
type concept []variant

type variant struct {
	term   string
	weight float32
}

// A query that starts as a question also matches the verbs of tools that read.
var (
	questionWords = set("what which who when where how is are does did")
	readingVerbs  = []string{"get", "list", "read", stem("retrieve")}
)

// keyword is a word of a query that counts, with its stem and the word before it.
type keyword struct{ word, term, before string }

func parseQuery(query string) []concept {
	keywords, isQuestion := keywordsOf(query)

	// A few words may all miss the author's, so they need synonyms. Many words are
	// likely to hit some, and their synonyms mostly match unrelated tools.
	synonym := synonymWeight * shortQuery / float32(max(len(keywords), shortQuery))

	concepts := []concept{{{exactTerm(query), exactWeight}}}
	if isQuestion {
		concepts = append(concepts, concept{}.with(readingVerbs, synonym))
	}
	for _, k := range keywords {
		c := concept{{k.term, 1}, {prefixTerm(k.word), prefixWeight}}
		if k.before != "" {
			c = append(c, variant{stem(k.before + k.word), 1}) // "screen shot"
		}
		c = c.withRoots(k.term)
		c = c.with(synonyms()[k.term], synonym)
		concepts = append(concepts, c)
	}
	return concepts
}

// keywordsOf leaves out stop words and repeats.
func keywordsOf(query string) (keywords []keyword, isQuestion bool) {
	seen, previous := map[string]bool{}, ""
	for word := range words(query) {
		if previous == "" {
			isQuestion = questionWords[word]
		}
		before := previous
		previous = word
		if stopWords[word] {
			continue
		}
		term := stem(word)
		if seen[term] || len(seen) == maxConcepts {
			continue
		}
		seen[term] = true
		keywords = append(keywords, keyword{word, term, before})
	}
	return keywords, isQuestion
}

func (c concept) with(terms []string, weight float32) concept {
	for _, term := range terms {
		c = append(c, variant{term, weight})
	}
	return c
}

// withRoots adds the beginnings of a stem. They join what the stemmer leaves
// apart: "financial" finds "finance", and "filename" finds "file".
func (c concept) withRoots(term string) concept {
	letters := 0
	for end := range term {
		if letters >= minRoot && end <= maxWord {
			c = append(c, variant{term[:end], rootWeight})
		}
		letters++
	}
	return c
}
