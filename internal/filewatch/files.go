// Package filewatch reads a set of files only between saves, and tells when they
// have changed.
//
// A TOML, YAML or dotenv file that is cut at the end of a line still parses, and
// may lack the very line that forbids something. So a quiet file is not taken for
// a finished one. Where the system can tell, a file is finished once no program
// has it open for writing. Elsewhere, one that has lost its end must stay so for
// a while first.
package filewatch

import (
	"context"
	"fmt"
	"maps"
	"sync"
	"time"

	"go.uber.org/zap"

	"github.com/mcpvisor/mcpvisor/internal/backoff"
)

const (
	// pollInterval is how often files are looked at. Polling follows symlinks and
	// renames by itself, and works on network and container mounts, where change
	// notifications do not.
	pollInterval = 250 * time.Millisecond
	// cutWait is how long a file that has lost its end must stay so, where its writer cannot be seen.
	cutWait = 10 * time.Second
	// saveWait is how long a reading waits for saves to end.
	saveWait = 15 * time.Second
)

// Files is the set of files that one kind of config is read from. Each reading
// says which those are. The zero value is ready to use, also concurrently.
type Files struct {
	mu   sync.Mutex
	seen snapshot // at the last reading, even if that failed
	good snapshot // at the last reading that succeeded
}

// Read calls load, and again for as long as a file that it read was being saved.
// load must call onRead with each path just before it reads that file. What its
// last call loaded is whole if Read returns nil.
func (f *Files) Read(ctx context.Context, load func(onRead func(path string)) error) error {
	deadline := time.Now().Add(saveWait)
	var last snapshot
	var stillSince time.Time
	for {
		read := snapshot{}
		loadErr := load(read.add)
		if last == nil || !read.equal(last) {
			last, stillSince = read, time.Now()
		}

		// A load that failed changes nothing, so it need not wait for a lost end.
		acceptCut := loadErr != nil || time.Since(stillSince) >= cutWait
		saving := f.beingSaved(read, acceptCut)
		if saving == "" {
			f.remember(read, loadErr == nil)
			return loadErr
		}
		if !time.Now().Before(deadline) {
			return fmt.Errorf("%s is still being written: close it in the program that has it open", saving)
		}
		if !backoff.Sleep(ctx, pollInterval) {
			return context.Cause(ctx)
		}
	}
}

// beingSaved returns a file of which read may hold only a part, or "".
func (f *Files) beingSaved(read snapshot, acceptCut bool) string {
	_, good := f.readings()
	for path, v := range read {
		if v.mayBePartOfASave(good[path]) {
			writer := findWriter(path)
			if writer == hasWriter || writer == unknownWriter && !acceptCut && v.lostEndOf(good[path]) {
				return path
			}
		}
		// This comes last, since a writer may have finished just after the reading.
		if now := versionOf(path); !now.equal(v) || !now.modified.Equal(v.modified) {
			return path
		}
	}
	return ""
}

func (f *Files) readings() (seen, good snapshot) {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.seen, f.good
}

func (f *Files) remember(read snapshot, succeeded bool) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.seen = read
	if succeeded {
		f.good = read
	}
}

// Watch calls changed, which should lead to a Read, each time that the files
// differ from the last reading and their save has ended. It returns when ctx ends.
func (f *Files) Watch(ctx context.Context, log *zap.Logger, changed func()) {
	var last, reported snapshot
	var warnedOf string
	for backoff.Sleep(ctx, pollInterval) {
		seen, _ := f.readings()
		now := seen.again(last)
		still := now.equal(last)
		last = now
		if now.equal(seen) {
			reported, warnedOf = nil, ""
			continue
		}
		if !still {
			continue
		}

		open := now.openForWriting(seen)
		if open != "" && open != warnedOf {
			log.Warn("a changed file is read once the program that writes it has closed it", zap.String("file", open))
		}
		warnedOf = open
		if open != "" {
			reported = nil
		} else if !now.equal(reported) {
			reported = now
			changed()
		}
	}
}

// snapshot holds a version for each path. It does not change once it is shared.
type snapshot map[string]version

func (s snapshot) add(path string) {
	if _, known := s[path]; !known {
		s[path] = versionOf(path)
	}
}

// again returns the present versions of the same files. last is what it returned before.
func (s snapshot) again(last snapshot) snapshot {
	now := make(snapshot, len(s))
	for path := range s {
		now[path] = last[path].again(path)
	}
	return now
}

func (s snapshot) equal(other snapshot) bool { return maps.EqualFunc(s, other, version.equal) }

// openForWriting returns a file that has changed since before and has a writer, or "".
func (s snapshot) openForWriting(before snapshot) string {
	for path, v := range s {
		if v.mayBePartOfASave(before[path]) && findWriter(path) == hasWriter {
			return path
		}
	}
	return ""
}

// writerState is what the system knows of programs that have a file open for writing.
type writerState int

const (
	unknownWriter writerState = iota
	noWriter
	hasWriter
)
