package wire

import (
	"encoding/json"
	"testing"
)

func TestTaskGoesFromEitherFormToTheOther(t *testing.T) {
	const common = `{"taskId":"t","status":"working","createdAt":"c","lastUpdatedAt":"u",`
	const legacy, modern = common + `"ttl":86400000,"pollInterval":500}`, common + `"ttlMs":86400000,"pollIntervalMs":500}`
	for _, result := range []string{legacy, `{"task":` + legacy + `}`, modern} {
		task := ReadTask([]byte(result))
		asModern, _ := json.Marshal(task)
		asLegacy, _ := json.Marshal(task.Legacy())
		if string(asModern) != modern || string(asLegacy) != legacy {
			t.Errorf("%s became %s and %s", result, asModern, asLegacy)
		}
	}
}

func TestWithTasksKeepsOtherCapabilities(t *testing.T) {
	for given, want := range map[string]string{
		`{}`: `{"extensions":{"io.modelcontextprotocol/tasks":{}}}`,
		`{"roots":{},"extensions":{"a/b":{"n":1}}}`:                `{"roots":{},"extensions":{"a/b":{"n":1},"io.modelcontextprotocol/tasks":{}}}`,
		`{"extensions":{"io.modelcontextprotocol/tasks":{"x":1}}}`: `{"extensions":{"io.modelcontextprotocol/tasks":{"x":1}}}`,
	} {
		if got := WithTasks([]byte(given)); string(got) != want {
			t.Errorf("%s became %s", given, got)
		}
	}
}
