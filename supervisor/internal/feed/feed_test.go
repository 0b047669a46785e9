package feed_test

import (
	"slices"
	"strconv"
	"testing"
	"testing/synctest"

	"github.com/mcpvisor/mcpvisor/internal/testing/bubble"
	"github.com/mcpvisor/mcpvisor/supervisor/internal/feed"
)

type note struct {
	from           string
	number, missed int
}

// readLate publishes posts to a watcher that reads nothing until all are out.
func readLate(t *testing.T, posts []feed.Post[note]) (read []note) {
	bubble.Test(t, func(t *testing.T) {
		f := feed.Feed[note]{MarkMissed: func(n *note, missed int) { n.missed = missed }}
		defer f.Close()
		notes := f.Watch(t.Context(), nil)
		for _, post := range posts {
			f.Publish(post)
			synctest.Wait()
		}
		for len(notes) > 0 {
			read = append(read, <-notes)
			synctest.Wait()
		}
	})
	accounted := len(read)
	for _, n := range read {
		accounted += n.missed
	}
	if accounted != len(posts) {
		t.Errorf("%d of %d posts were read or counted as missed", accounted, len(posts))
	}
	return read
}

func flood(group string, count, size int) (posts []feed.Post[note]) {
	for i := range count {
		posts = append(posts, feed.Post[note]{Value: note{from: group, number: i}, Group: group, Size: size})
	}
	return posts
}

func from(notes []note, group string) []note {
	return slices.DeleteFunc(slices.Clone(notes), func(n note) bool { return n.from != group })
}

func TestAGroupCrowdsOutOnlyItsOwnOldestPosts(t *testing.T) {
	read := readLate(t, slices.Concat(flood("loud", 100, 0), flood("quiet", 3, 0), flood("loud", 5000, 0)))
	if quiet := from(read, "quiet"); !slices.Equal(quiet, []note{{"quiet", 0, 0}, {"quiet", 1, 0}, {"quiet", 2, 0}}) {
		t.Errorf("the quiet group's posts came as %v", quiet)
	}
	loud := from(read, "loud")
	if len(loud) < feed.GroupPosts || len(loud) > 4*feed.GroupPosts || loud[len(loud)-1].number != 4999 {
		t.Errorf("%d of the loud group's posts came, ending with %v", len(loud), loud[len(loud)-1])
	}
}

func TestABacklogIsBoundedInBytes(t *testing.T) {
	if read := readLate(t, flood("large", 200, 1<<20)); len(read) > 32 || read[len(read)-1].number != 199 {
		t.Errorf("%d posts of 1 MiB were held, ending with %v", len(read), read[len(read)-1])
	}
}

func TestABacklogIsBoundedWhenEachPostHasANewGroup(t *testing.T) {
	var posts []feed.Post[note]
	for i := range 30_000 {
		posts = append(posts, flood(strconv.Itoa(i), 1, 0)...)
	}
	if read := readLate(t, posts); len(read) > 10_000 {
		t.Errorf("%d posts were held", len(read))
	}
}

func TestTheLatestPostOfEachKeyIsNeverDropped(t *testing.T) {
	var posts []feed.Post[note]
	for i := range 5000 {
		key := strconv.Itoa(min(i/10, 400)) // the last key has 1,000 posts
		posts = append(posts, feed.Post[note]{Value: note{from: key, number: i}, Key: key})
	}
	latest := map[string]int{}
	for _, n := range readLate(t, posts) {
		latest[n.from] = n.number
	}
	for key := range 400 {
		if got := latest[strconv.Itoa(key)]; got != key*10+9 {
			t.Fatalf("key %d ends with post %d", key, got)
		}
	}
}
