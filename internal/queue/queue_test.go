package queue

import (
	"slices"
	"sync"
	"testing"

	"pgregory.net/rapid"
)

func TestQueueActsLikeASlice(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		q, next := New[int](), 0
		var want []int
		isOdd := func(n int) bool { return n%2 == 1 }
		t.Repeat(map[string]func(*rapid.T){
			"put": func(*rapid.T) {
				next++
				q.Put(next)
				want = append(want, next)
			},
			"take": func(t *rapid.T) {
				got, ok := q.Take()
				if ok != (len(want) > 0) || (ok && got != want[0]) {
					t.Fatalf("took %d, %v from %v", got, ok, want)
				}
				want = want[min(1, len(want)):]
			},
			"edit": func(*rapid.T) {
				q.Edit(func(waiting []int, _ bool) []int { return slices.DeleteFunc(waiting, isOdd) })
				want = slices.DeleteFunc(want, isOdd)
			},
			"": func(t *rapid.T) {
				if q.Len() != len(want) {
					t.Fatalf("%d wait, want %v", q.Len(), want)
				}
			},
		})
	})
}

func TestReaderGetsAllThatWasPutBeforeClose(t *testing.T) {
	q := New[int]()
	var senders sync.WaitGroup
	for range 4 {
		senders.Go(func() {
			for range 1000 {
				q.Put(1)
			}
		})
	}
	go func() {
		senders.Wait()
		q.Close()
	}()
	sum := 0
	for n, ok := q.Next(nil); ok; n, ok = q.Next(nil) {
		sum += n
	}
	if sum != 4000 || q.Put(1) {
		t.Errorf("got %d, or the closed queue took more", sum)
	}
}

func TestQueueThatNeverEmptiesDoesNotGrow(t *testing.T) {
	q := New[int]()
	q.Put(0)
	for n := range 100_000 {
		q.Put(n)
		q.Take()
	}
	if cap(q.items) > 16 {
		t.Errorf("it has room for %d", cap(q.items))
	}
}
