package kept

import (
	"context"
	"errors"
	"strings"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/mcpvisor/mcpvisor/internal/budget"
	"github.com/mcpvisor/mcpvisor/internal/testing/bubble"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// slot is the size of an entry that [shelf.put] makes.
const slot = 1000 + entryBytes

func roomy(owner Owner) Terms {
	return Terms{Owner: owner, TTL: time.Hour, SessionBytes: 1 << 30, TotalBytes: 1 << 30}
}

// shelf is a store whose texts are each named by a letter.
type shelf struct {
	Store
	keys map[rune]entryKey
}

func (s *shelf) put(letter rune, terms Terms) {
	if s.keys == nil {
		s.keys = map[rune]entryKey{}
	}
	s.keys[letter] = entryKey{terms.Owner, s.keep(strings.Repeat(string(letter), 1000), terms)}
}

func (s *shelf) want(t *testing.T, letters string) {
	t.Helper()
	var got string
	for letter := 'a'; letter <= 'z'; letter++ {
		if _, found := s.find(t.Context(), s.keys[letter].owner, s.keys[letter].id); found {
			got += string(letter)
		}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if got != letters || s.all.bytes != len(letters)*slot {
		t.Errorf("the store has %q in %d bytes, want %q", got, s.all.bytes, letters)
	}
}

func TestOthersCannotTellThatATextExists(t *testing.T) {
	var s Store
	owner := Owner{"ann", "1"}
	id := s.keep("secret", roomy(owner))
	for _, other := range []Owner{{"ann", "2"}, {"bob", "1"}, {"ann", ""}, {}} {
		if got, err := s.Read(t.Context(), other, Query{ID: id}, MinAnswerBytes); !errors.Is(err, errGone) || s.Has(other) {
			t.Errorf("%v gets %q, %v", other, got, err)
		}
		if s.keep("secret", roomy(other)) == id {
			t.Errorf("%v gets the same id for the same text", other)
		}
	}
}

func TestTheOldestTextMakesRoom(t *testing.T) {
	var s shelf
	of := func(user string) Terms {
		return Terms{Owner: Owner{User: user}, TTL: time.Hour, SessionBytes: 2 * slot, TotalBytes: 3 * slot}
	}
	s.put('a', of("ann"))
	s.put('b', of("bob"))
	s.put('c', of("bob"))
	s.put('d', of("bob"))
	s.want(t, "acd")
	s.put('e', of("eve"))
	s.want(t, "cde")
	s.put('c', of("bob")) // it is kept once, and is now the newest
	s.want(t, "cde")
	s.put('f', of("eve"))
	s.want(t, "cef")

	cut := s.Cut(strings.Repeat("x", 2*slot), 100, ToolName, of("bob"))
	if cut.ID != "" || !strings.Contains(cut.Note, "too large to keep") {
		t.Errorf("a text over the limit gives %+v", cut)
	}
	s.want(t, "cef")
}

func TestTextsTakeHalfOfAnAccount(t *testing.T) {
	var s shelf
	account := budget.New(4*slot, nil)
	s.put('z', roomy(Owner{User: "bob"}))
	for _, letter := range "abc" {
		terms := roomy(Owner{"ann", string(letter)})
		terms.Account = account
		s.put(letter, terms)
	}
	s.want(t, "bcz")
	if account.Held() != 2*slot {
		t.Errorf("the account holds %d bytes", account.Held())
	}
	s.Clear()
	if account.Held() != 0 || len(s.entries)+len(s.byOwner)+len(s.byAccount) != 0 {
		t.Errorf("an empty store holds %d bytes, and %v, %v", account.Held(), s.byOwner, s.byAccount)
	}
}

func TestTextsEndWithTheirSessionOrTheirTime(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		var s shelf
		s.put('a', roomy(Owner{"ann", "1"}))
		s.put('b', roomy(Owner{"ann", "2"}))
		s.put('c', roomy(Owner{"bob", "1"}))
		s.Forget(Owner{"ann", "1"})
		s.want(t, "bc")
		s.Forget(Owner{User: "ann"})
		s.want(t, "c")

		time.Sleep(time.Hour - time.Second)
		s.put('d', roomy(Owner{"bob", "1"}))
		s.want(t, "cd")
		time.Sleep(2 * time.Second)
		s.want(t, "d")
	})
}

func TestATextThatIsNoLongerReadableIsGone(t *testing.T) {
	var s Store
	terms := roomy(Owner{})
	terms.Readable = func(context.Context) bool { return false }
	if _, err := s.Read(t.Context(), Owner{}, Query{ID: s.keep("text", terms)}, MinAnswerBytes); !errors.Is(err, errGone) {
		t.Error(err)
	}
}
