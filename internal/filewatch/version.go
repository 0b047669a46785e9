package filewatch

import (
	"bytes"
	"encoding/json"
	"io"
	"os"
	"time"
)

// maxCompared is the largest file that is read at each look.
const maxCompared = 1 << 20

// version is a file at one moment. It is zero for what is missing or no regular file.
type version struct {
	exists   bool
	size     int64
	modified time.Time
	content  []byte // nil for a large file

	fingerprint fingerprint // taken before the content was read
	settled     bool        // the fingerprint vouches for the content
}

// fingerprint changes with every save of a file. It holds two times and the size, or is zero where the system gives none.
type fingerprint [3]int64

// again returns the present version of the file of which v is the last one.
//
// A fingerprint spares the reading, but only after it has been seen at two looks: a
// second save within one tick of the system's clock leaves it as it was.
func (v version) again(path string) version {
	present := fingerprintOf(path)
	isSame := present != fingerprint{} && present == v.fingerprint
	if isSame && v.settled {
		return v
	}
	now := versionOf(path)
	now.fingerprint, now.settled = present, isSame && now.exists
	return now
}

func versionOf(path string) version {
	info, err := os.Stat(path)
	if err != nil || !info.Mode().IsRegular() { // reading a pipe would empty it
		return version{}
	}
	v := version{exists: true, size: info.Size(), modified: info.ModTime()}
	if v.large() {
		return v
	}
	file, err := os.Open(path)
	if err != nil {
		return version{}
	}
	defer file.Close()
	// Reading by offset leaves the position alone, which /dev/stdin may share with the next reader.
	v.content, err = io.ReadAll(io.NewSectionReader(file, 0, maxCompared))
	if err != nil {
		return version{}
	}
	return v
}

func (v version) large() bool { return v.size > maxCompared }

// equal compares by content, since a save can keep both size and time, and a large file by those.
func (v version) equal(other version) bool {
	if v.large() || other.large() {
		return v.size == other.size && v.modified.Equal(other.modified)
	}
	return v.exists == other.exists && bytes.Equal(v.content, other.content)
}

// mayBePartOfASave is false for what is known to be whole: the version before,
// and a JSON object, which ends with its last brace.
func (v version) mayBePartOfASave(before version) bool {
	isObject := bytes.HasPrefix(bytes.TrimSpace(v.content), []byte("{")) && json.Valid(v.content)
	return !v.equal(before) && !isObject
}

// lostEndOf reports whether v is shorter than before, and ends elsewhere. What
// comes earlier may differ too, since a save is made to change something.
func (v version) lostEndOf(before version) bool {
	switch {
	case v.large() || v.size >= before.size:
		return false
	case before.large() || bytes.HasPrefix(before.content, v.content):
		return true
	}
	return !bytes.Equal(lastLine(v.content), lastLine(before.content))
}

func lastLine(content []byte) []byte {
	content = bytes.TrimSpace(content)
	return content[bytes.LastIndexByte(content, '\n')+1:]
}
