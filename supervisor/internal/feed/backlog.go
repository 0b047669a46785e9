package feed

import (
	"slices"
	"sync/atomic"

	"github.com/mcpvisor/mcpvisor/internal/queue"
)

const (
	// GroupPosts is how many values a reader may fall behind a group before it misses anything.
	GroupPosts = 256
	// GroupBytes is the same limit in bytes.
	GroupBytes = 4 << 20
	// maxGroups bounds a backlog whose sources keep changing their names.
	maxGroups = 4096
)

// backlog is the posts that one watcher has not taken yet.
type backlog[T any] struct {
	posts *queue.Queue[Post[T]]
	bytes atomic.Int64

	// It is trimmed when it passes either of these. Only add touches them.
	trimAtPosts, trimAtBytes int
}

func newBacklog[T any](present []Post[T]) *backlog[T] {
	b := &backlog[T]{posts: queue.New[Post[T]](), trimAtPosts: len(present) + GroupPosts, trimAtBytes: GroupBytes}
	for _, post := range present {
		b.add(post)
	}
	return b
}

// add is for one goroutine at a time.
func (b *backlog[T]) add(post Post[T]) {
	bytes := int(b.bytes.Add(int64(post.Size)))
	b.posts.Put(post)
	if b.posts.Len() <= b.trimAtPosts && bytes <= b.trimAtBytes {
		return
	}
	b.posts.Edit(func(posts []Post[T], _ bool) []Post[T] {
		kept := trim(posts)
		b.bytes.Add(int64(sizeOf(kept) - sizeOf(posts)))
		// Doubling keeps the cost of trimming in proportion to the posts that are added.
		b.trimAtPosts, b.trimAtBytes = 2*len(kept)+GroupPosts, 2*sizeOf(kept)+GroupBytes
		return kept
	})
}

func (b *backlog[T]) next(stop <-chan struct{}) (Post[T], bool) {
	post, ok := b.posts.Next(stop)
	b.bytes.Add(-int64(post.Size))
	return post, ok
}

func sizeOf[T any](posts []Post[T]) (bytes int) {
	for _, post := range posts {
		bytes += post.Size
	}
	return bytes
}

// tally is what trim has kept of a group.
type tally struct {
	posts, bytes int
	oldest       int // its place among the kept posts
}

// trim keeps the latest post of each key, and the latest posts of each group.
// A post that is dropped is counted in one that is kept.
func trim[T any](posts []Post[T]) []Post[T] {
	var kept []Post[T] // newest first
	keys := map[string]int{}
	groups := map[string]tally{}
	for _, post := range slices.Backward(posts) {
		newer, superseded := keys[post.Key]
		group, knownGroup := groups[post.Group]
		switch {
		case superseded:
			kept[newer].missed += 1 + post.missed
			continue
		case group.posts >= GroupPosts || group.bytes >= GroupBytes:
			kept[group.oldest].missed += 1 + post.missed
			continue
		case post.Group != "" && !knownGroup && len(groups) >= maxGroups:
			kept[len(kept)-1].missed += 1 + post.missed
			continue
		}
		if post.Key != "" {
			keys[post.Key] = len(kept)
		}
		if post.Group != "" {
			groups[post.Group] = tally{posts: group.posts + 1, bytes: group.bytes + post.Size, oldest: len(kept)}
		}
		kept = append(kept, post)
	}
	slices.Reverse(kept)
	return kept
}
