package gateway

import (
	"runtime"
	"strings"
	"testing"

	"github.com/mcpvisor/mcpvisor/commands"
	"github.com/mcpvisor/mcpvisor/internal/bridge"
)

func TestEqualListsShareACatalogueWhileItIsUsed(t *testing.T) {
	all := &catalogues{statuses: func() []commands.Status { return []commands.Status{{Server: "s"}} }}
	lists := func(version uint64) map[string]bridge.ToolList {
		return map[string]bridge.ToolList{"s": {Version: version}}
	}
	kept := all.of(lists(1), 1)
	if all.of(lists(1), 2) != kept || all.of(lists(2), 2) == kept {
		t.Error("catalogues are not shared by the versions of their lists")
	}
	runtime.GC()
	all.sweep()
	if len(all.byVersions) != 1 {
		t.Errorf("%d catalogues are held, want the one in use", len(all.byVersions))
	}
	runtime.KeepAlive(kept)
}

func TestTheRestartNoticeChangesNothingElse(t *testing.T) {
	for result, want := range map[string]string{
		`{"x":{"content":[1]}, "content" : [ 1 ] ,"n":1.0}`: `{"x":{"content":[1]}, "content" : [ 1 ,NOTICE] ,"n":1.0}`,
		`{"content":[ ]}`:          `{"content":[ NOTICE]}`,
		`{"content": null}`:        `{"content": [NOTICE]}`,
		`{"structuredContent":{}}`: `{"content":[NOTICE],"structuredContent":{}}`,
		`{}`:                       `{"content":[NOTICE]}`,
	} {
		want = strings.Replace(want, "NOTICE", string(restartBlock), 1)
		if got := string(withRestartNotice([]byte(result))); got != want {
			t.Errorf("%s became\n%s, want\n%s", result, got, want)
		}
	}
}
