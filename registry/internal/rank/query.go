package rank

// maxConcepts is how many words of a query count.
const maxConcepts = 64

// How much a match counts that is not the word itself.
const (
	synonymWeight = 0.75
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
	readingVerbs  = concept{{"get", synonymWeight}, {"list", synonymWeight}, {"read", synonymWeight}, {stem("retrieve"), synonymWeight}}
)

func parseQuery(query string) []concept {
	concepts := []concept{{{exactTerm(query), exactWeight}}}
	seen, previous := map[string]bool{}, ""
	for word := range words(query) {
		if previous == "" && questionWords[word] {
			concepts = append(concepts, readingVerbs)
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
		c := concept{{term, 1}, {prefixTerm(word), prefixWeight}}
		if before != "" {
			c = append(c, variant{stem(before + word), 1}) // "screen shot"
		}
		for _, other := range synonyms()[term] {
			c = append(c, variant{other, synonymWeight})
		}
		concepts = append(concepts, c)
	}
	return concepts
}
