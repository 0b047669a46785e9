//go:build interop && unix

package interop_test

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"testing"
)

// transcript is what a client recorded, by the name of the step.
type transcript map[string]any

// volatile is what differs between two direct runs too.
var volatile = []struct {
	pattern *regexp.Regexp
	becomes string
}{
	{regexp.MustCompile(`\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(\.\d+)?Z`), "TIME"},
	{regexp.MustCompile(`\d?\d:\d\d:\d\d([\s\x{202f}][AP]M)?`), "TIME"},
	{regexp.MustCompile(`[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}`), "UUID"},
}

var (
	taskID = regexp.MustCompile(`"taskId":"([^"]{32,})"`)
	// timedBlob is a blob of the everything server's template, which has the time in it. It begins with "Resource".
	timedBlob = regexp.MustCompile(`UmVzb3VyY2Ug[A-Za-z0-9+/=]+`)
)

// parseTranscript takes out the gateway's prefix, the route's folder, and what is random or tells the time.
func parseTranscript(data []byte, folder string) (parsed transcript) {
	text := strings.NewReplacer(serverName+"__", "", folder, "FOLDER").Replace(string(data))
	text = timedBlob.ReplaceAllStringFunc(text, func(blob string) string {
		return "base64 of " + string(must(base64.StdEncoding.DecodeString(blob)))
	})
	// Tasks are numbered as they appear, so that one task's id in another's place still shows.
	for n := 1; taskID.MatchString(text); n++ {
		text = strings.ReplaceAll(text, taskID.FindStringSubmatch(text)[1], fmt.Sprint("TASK", n))
	}
	for _, v := range volatile {
		text = v.pattern.ReplaceAllString(text, v.becomes)
	}
	if err := json.Unmarshal([]byte(text), &parsed); err != nil {
		panic(err)
	}
	return parsed
}

// absent stands for the value of a member that one side lacks.
const absent = "absent"

// mismatch is a place where two transcripts differ, with the JSON that each has there.
type mismatch struct{ at, direct, through string }

func (m mismatch) String() string {
	return fmt.Sprintf("%s: directly %.300s, through the gateway %.300s", m.at, m.direct, m.through)
}

// mismatches returns the innermost places that differ. A place is the step, then members and indexes, joined by dots.
func mismatches(direct, through transcript) []mismatch {
	return compareMembers("", direct, through)
}

func compareMembers(prefix string, direct, through map[string]any) (found []mismatch) {
	both := maps.Clone(direct)
	maps.Copy(both, through)
	for _, key := range slices.Sorted(maps.Keys(both)) {
		a, inDirect := direct[key]
		b, inThrough := through[key]
		switch {
		case !inDirect:
			found = append(found, mismatch{prefix + key, absent, encode(b)})
		case !inThrough:
			found = append(found, mismatch{prefix + key, encode(a), absent})
		default:
			found = append(found, compare(prefix+key, a, b)...)
		}
	}
	return found
}

func compare(at string, direct, through any) (found []mismatch) {
	switch a := direct.(type) {
	case map[string]any:
		if b, ok := through.(map[string]any); ok {
			return compareMembers(at+".", a, b)
		}
	case []any:
		if b, ok := through.([]any); ok && len(a) == len(b) {
			for i := range a {
				found = append(found, compare(fmt.Sprint(at, ".", i), a[i], b[i])...)
			}
			return found
		}
	}
	if encode(direct) == encode(through) {
		return nil
	}
	return []mismatch{{at, encode(direct), encode(through)}}
}

func encode(value any) string { return string(must(json.Marshal(value))) }

func TestTranscriptsDifferInAllButNamesTimesAndIDs(t *testing.T) {
	const (
		idA = "0123456789abcdef0123456789abcdef"
		idB = "fedcba9876543210fedcba9876543210"
	)
	twoTasks := func(first, second string) string { return `[{"taskId":"` + first + `"},{"taskId":"` + second + `"}]` }
	for _, c := range []struct {
		direct, through string
		want            []mismatch
	}{
		{`"echo /a 1:02:03 PM"`, `"upstream__echo /b 11:02:04 AM"`, nil},
		{twoTasks(idA, idB), twoTasks(idB, idA), nil},
		{twoTasks(idA, idA), twoTasks(idA, idB), []mismatch{{"step.1.taskId", `"TASK1"`, `"TASK2"`}}},
		{`{"a":null}`, `{"b":false}`, []mismatch{{"step.a", "null", absent}, {"step.b", absent, "false"}}},
		{`[1,2]`, `[2,1]`, []mismatch{{"step.0", "1", "2"}, {"step.1", "2", "1"}}},
		{`[1]`, `[1,1]`, []mismatch{{"step", "[1]", "[1,1]"}}},
		{`{"a":"1"}`, `{"a":1}`, []mismatch{{"step.a", `"1"`, "1"}}},
	} {
		direct := parseTranscript([]byte(`{"step":`+c.direct+`}`), "/a")
		through := parseTranscript([]byte(`{"step":`+c.through+`}`), "/b")
		wantEqual(t, mismatches(direct, through), c.want)
	}
}
