package kept

import (
	"context"
	"errors"
	"fmt"
	"math"
	"regexp"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/theory/jsonpath"
	"pgregory.net/rapid"
)

// ask keeps a text, and returns the answer to one query, or its error's words.
func ask(ctx context.Context, text string, q Query) string {
	var s Store
	defer s.Clear()
	q.ID = s.keep(text, roomy(Owner{}))
	answer, err := s.Read(ctx, Owner{}, q, MinAnswerBytes)
	if err != nil {
		return "error: " + err.Error()
	}
	return answer
}

var (
	goOn        = regexp.MustCompile(`^\[.*go on with .*offset (\d+)\]`)
	matchOffset = regexp.MustCompile(`\noffset (\d+): `)
)

// pages follows each answer's offset to the end, and checks that all are sound.
func pages(t rapid.TB, text string, q Query) (answers []string) {
	for {
		answer := ask(context.Background(), text, q)
		if len(answer) > MinAnswerBytes || !utf8.ValidString(answer) || strings.HasPrefix(answer, "error") {
			t.Fatalf("%+v gives %d bytes: %q", q, len(answer), answer)
		}
		answers = append(answers, answer)
		next := goOn.FindStringSubmatch(answer)
		if next == nil {
			return answers
		}
		q.Offset, _ = strconv.Atoi(next[1])
	}
}

func matchesOf(t rapid.TB, text string, q Query) (offsets []int) {
	for _, match := range matchOffset.FindAllStringSubmatch(strings.Join(pages(t, text, q), "\n"), -1) {
		offset, _ := strconv.Atoi(match[1])
		offsets = append(offsets, offset)
	}
	return offsets
}

func TestPagesAddUpAndSplitNoCharacter(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		text := rapid.StringOfN(rapid.RuneFrom([]rune("aé€😀")), 1, 600, -1).Draw(t, "text")
		offset := rapid.IntRange(0, len(text)-1).Draw(t, "offset")
		length := rapid.IntRange(0, 2000).Draw(t, "length")
		start := offset
		for !utf8.RuneStart(text[start]) {
			start--
		}

		var byRange, byPath string
		for _, page := range pages(t, text, Query{Offset: offset, Length: length}) {
			byRange += page[strings.Index(page, "\n")+1:]
		}
		for _, page := range pages(t, `["`+text+`"]`, Query{Path: "$[0]", Offset: offset + 1, Length: length}) {
			byPath += page[strings.Index(page, "\n")+1:]
		}
		if byRange != text[start:] || byPath != text[start:]+`"` {
			t.Fatalf("got %q by range and %q by path", byRange, byPath)
		}
	})
}

func TestASearchFindsEachMatchOnceAtTheEdgesOfChunks(t *testing.T) {
	for shift := range 20 {
		before := "İ" + strings.Repeat("-", chunkBytes-shift) // its lower case is shorter
		text := before + "ÉTÉ 😀été 😀" + strings.Repeat("€", chunkBytes)
		want := []int{len(before), len(before) + len("ÉTÉ 😀")}
		if got := matchesOf(t, text, Query{Search: "Été 😀"}); !slices.Equal(got, want) {
			t.Errorf("got %v, want %v", got, want)
		}
	}
}

func TestManyMatchesComeInPages(t *testing.T) {
	needle := strings.Repeat("é", maxSearchBytes/2)
	got := matchesOf(t, strings.Repeat(needle, 50), Query{Search: needle})
	if len(got) != 50 || got[49] != 49*len(needle) {
		t.Errorf("got %v", got)
	}
}

func TestALongMatchOfEscapesFitsAnAnswer(t *testing.T) {
	text := strings.Repeat("-", chunkBytes-1) + strings.Repeat(`\u00e9`, maxSearchBytes/2) + strings.Repeat("-", 1000)
	got := matchesOf(t, text, Query{Search: strings.Repeat("é", maxSearchBytes/2)})
	if !slices.Equal(got, []int{chunkBytes - 1}) {
		t.Errorf("got %v", got)
	}
}

func TestAnswers(t *testing.T) {
	const rows = `{"rows": [
		{"id": 9007199254740992, "name": "ann", "n": 1.50},
		{"id": 9007199254740993, "name": "bob", "tags": {"z": 1, "a": 2}},
		{"id": -123456789012345678901234567890, "name": "9007199254740993 $.."}], "max": 1e17}`
	for _, c := range []struct {
		text  string
		query Query
		want  string
	}{
		{"abcdef", Query{Offset: 1, Length: 4}, "[bytes 1 to 5 of 6; go on with offset 5]\nbcde"},
		{"abcdef", Query{Offset: 4, Length: math.MaxInt}, "[bytes 4 to 6, the end]\nef"},
		{"abcdef", Query{Offset: math.MaxInt}, "error: the offset is past the end: the result has 6 bytes"},
		{"abcdef", Query{Offset: -1}, "error: offset and length must not be negative"},
		{"one\nt.o", Query{Search: "T."}, "[all matches from offset 0 to the end, at 7]\noffset 4: one t.o"},
		{"one two", Query{Search: "one", Offset: 1}, "[no match from offset 1 to the end, at 7]"},
		{`["Z\u00fcrich \uD83D\uDE00"]`, Query{Search: "zürich 😀"}, "[all matches from offset 0 to the end, at 28]\n" + `offset 2: ["Z\u00fcrich \uD83D\uDE00"]`},
		{`\u00e9 é`, Query{Search: "É"}, "[all matches from offset 0 to the end, at 9]\n" + `offset 0: \u00e9 é` + "\n" + `offset 7: \u00e9 é`},
		{`\u00c9mile`, Query{Search: "Émile"}, "[all matches from offset 0 to the end, at 10]\n" + `offset 0: \u00c9mile`},
		{"one", Query{Search: strings.Repeat("x", 257)}, "error: a search may have 256 bytes at most"},
		{"one", Query{Search: "a", Path: "$"}, "error: give a search or a path, not both"},

		{rows, Query{Path: "$.rows[0]"}, `{"id":9007199254740992,"name":"ann","n":1.50}`},
		{rows, Query{Path: "$.rows[-1].id"}, "-123456789012345678901234567890"},
		{rows, Query{Path: "$.rows[1::-1].name"}, "\"bob\"\n\"ann\""},
		{rows, Query{Path: "$..tags.*"}, "1\n2"},
		{rows, Query{Path: "$.rows[?@.id==9007199254740993].name"}, `"bob"`},
		{rows, Query{Path: "$.rows[?(@.id>0 && @.id<9007199254740993)].name"}, `"ann"`},
		{rows, Query{Path: "$.rows[?@.id==-123456789012345678901234567891]"}, "[the path selects nothing; $ is an object with the keys rows, max]"},
		{rows, Query{Path: "$[?@>99999999999999999]"}, "1e17"},
		{rows, Query{Path: "$.rows[?contains(@.name,'9007199254740993 $..')].id"}, "-123456789012345678901234567890"},
		{rows, Query{Path: "$.rows[?contains(@.n,'1')]['name','n']"}, "[the path selects nothing; $ is an object with the keys rows, max]"},
		{rows, Query{Path: "$.max", Offset: math.MaxInt}, "error: the offset is past the end: the selected values have 5 bytes"},
		{"[INFO] found\n[1] of them:\n" + rows + "\r\nDone.", Query{Path: "$.max"}, "1e17"},
		{"{\"a\":1}\n{\"a\":2}", Query{Path: "$[1].a"}, "2"},
		{"{\"a\":1}\n{\"a\":2}", Query{Path: "$.a"}, "[the path selects nothing; $ is an array of 2 items]"},
		{"Found 3 rows: " + rows, Query{Path: "$.max"}, "1e17"},
		{"Asked for: {\"a\":1}\n" + rows, Query{Path: "$.max"}, "1e17"},
		{"{\n\"tags\": [1]\n  [2]\n", Query{Path: "$"}, "error: " + errNoJSON.Error()},
		{`{"a":`, Query{Path: "$"}, "error: " + errNoJSON.Error()},
		{strings.Repeat("[", 100_000), Query{Path: "$"}, "error: " + errNoJSON.Error()},
	} {
		if got := ask(t.Context(), c.text, c.query); got != c.want {
			t.Errorf("%+v:\n got %q\nwant %q", c.query, got, c.want)
		}
	}
	if got := ask(t.Context(), rows, Query{Path: "rows.0"}); !strings.Contains(got, "a path looks like $.rows[0].name") {
		t.Errorf("a bad path gives %s", got)
	}
}

func TestAPathTakesNoMemoryForTheItemsThatItPassesOver(t *testing.T) {
	series := []byte("[" + strings.Repeat("1,", 1<<19) + "2]")
	for _, path := range []string{"$[0]", "$[-1]", "$[5:9]", "$[:-3:-1]", "$[*]", "$[1:]", "$..none"} {
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		_, err := readPath(t.Context(), series, path, 0, 1000)
		runtime.ReadMemStats(&after)
		if allocated := after.TotalAlloc - before.TotalAlloc; err != nil || allocated > uint64(len(series)) {
			t.Errorf("%s allocates %d bytes for a text of %d (%v)", path, allocated, len(series), err)
		}
	}
}

func TestIndexesAndSlicesSelectWhatTheLibraryDoes(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var items []any
		for i := range rapid.IntRange(0, 6).Draw(t, "items") {
			items = append(items, i)
		}
		path := rapid.StringMatching(`\$\[(0|-?[1-8]|(0|-?[1-8])?:(0|-?[1-8])?:(0|-?[1-3])?)\]`).Draw(t, "path")
		root := []byte(strings.ReplaceAll(fmt.Sprint(items), " ", ","))
		query, err := parsePath(path, root)
		if err != nil {
			t.Fatal(err)
		}
		var got []string
		query.each(t.Context(), root, func(value []byte) bool {
			got = append(got, string(value))
			return true
		})
		if want := jsonpath.MustParse(path).Select(items); fmt.Sprint(got) != fmt.Sprint(want) {
			t.Fatalf("got %v, want %v", got, want)
		}
	})
}

func TestFiltersThatCouldNotBeStoppedAreRefused(t *testing.T) {
	for _, filter := range []string{"$.a", "@.a==$.b", "@..a", "@[?@.a]", "@[*,*]", "match(@.a,'b')", "search(@.a,'b')", "count(@..*)>1", "!@..a"} {
		if _, err := parsePath(fmt.Sprintf("$[?%s]", filter), nil); !errors.Is(err, errCostlyFilter) {
			t.Errorf("%s gives %v", filter, err)
		}
	}
}

func TestASearchSaysWhereItsTimeRanOut(t *testing.T) {
	ctx := &expiring{Context: t.Context(), looks: 2}
	got, _ := search(ctx, []byte("needle"+strings.Repeat(" ", 10*chunkBytes)), "needle", 0, 1000)
	want := fmt.Sprintf("[the search ran out of time; go on with offset %d]\noffset 0: needle", 2*chunkBytes)
	if !strings.HasPrefix(got, want) {
		t.Errorf("got %q", got)
	}
}

func TestAPathWithEndlessWorkStopsWhenItsTimeRunsOut(t *testing.T) {
	nested := strings.Repeat("[", 60) + strings.Repeat("]", 60)
	path := "$" + strings.Repeat("[0,0]", 59) + ".none" // 2^59 steps
	if _, err := readPath(&expiring{Context: t.Context(), looks: 1000}, []byte(nested), path, 0, 1000); !errors.Is(err, errTooSlow) {
		t.Error(err)
	}
}

// expiring is a context that ends after some looks at it. Under synctest, work takes no time.
type expiring struct {
	context.Context
	looks int
}

func (c *expiring) Err() error {
	c.looks--
	if c.looks < 0 {
		return context.DeadlineExceeded
	}
	return nil
}
