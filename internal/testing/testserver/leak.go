package testserver

import (
	"bytes"
	"sync"
)

var leaked struct {
	sync.Mutex
	blocks [][]byte
}

// leak writes to each page, since only then does the system supply it.
func leak(size int) {
	leaked.Lock()
	defer leaked.Unlock()
	leaked.blocks = append(leaked.blocks, bytes.Repeat([]byte{1}, size))
}
