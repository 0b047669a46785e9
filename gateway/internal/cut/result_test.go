package cut

import (
	"encoding/json"
	"fmt"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/mcpvisor/mcpvisor/commands"
	"github.com/mcpvisor/mcpvisor/internal/kept"
)

func options(outputSchema string) Options {
	o := Options{Limit: MinLimit, Store: &kept.Store{}, Reader: "reader", Terms: kept.Terms{TTL: time.Hour, SessionBytes: 1 << 30, TotalBytes: 1 << 30}}
	if outputSchema != "" {
		o.OutputSchema = json.RawMessage(outputSchema)
	}
	return o
}

func say(text string) string { return `{"type":"text","text":"` + text + `"}` }

func TestACutResultFitsAndSaysWhatItLacks(t *testing.T) {
	long := strings.Repeat("A", 2*MinLimit)
	const (
		picture = `{"type":"image","mimeType":"image/png","data":"AAAA","annotations":{"priority":1}}`
		private = `{"type":"text","text":"PIN","annotations":{"audience":["user"]}}`
	)
	withText := func(rest string) string { return `{"content":[` + say(long) + `]` + rest + `}` }
	repeated := withText(`,"structuredContent":{"content":"` + long + `"}`)
	for name, c := range map[string]struct {
		raw, schema string
		isError     bool
		want        []string
		unwanted    string
	}{
		"what is small passes": {
			raw:  `{"resultType":"complete","_meta":{"n":1.0},"content":[` + picture + "," + say(long) + "," + private + `],"structuredContent":{"n":9007199254740993}}`,
			want: []string{picture, private, `"_meta":{"n":1.0}`, `"resultType":"complete"`, `"structuredContent":{"n":9007199254740993}`, "call the tool reader"}, unwanted: "left out: image",
		},
		"an error stays one": {raw: withText(`,"isError":true,"_meta":{"a":"` + long + `"}`), isError: true, unwanted: "_meta"},
		"a huge image and blob": {
			raw:  `{"content":[` + say("Here.") + `,{"type":"image","data":"` + long + `"},{"type":"resource","resource":{"uri":"a:b","blob":"` + long + `"}}]}`,
			want: []string{"Here.", "left out: image, 24576 bytes", "left out: resource a:b, 24576 bytes"}, unwanted: "reader",
		},
		"many small blocks": {raw: `{"content":[` + strings.Repeat(picture+",", 1000) + picture + `]}`, want: []string{picture, "left out: image"}},
		"text that swells":  {raw: `{"content":[` + say(strings.Repeat(`\u0001`, MinLimit)) + strings.Repeat(","+picture, 100) + `]}`},
		"a restart notice": {
			raw:  `{"content":[` + say("Hi.") + "," + say(commands.RestartNotice) + `],"structuredContent":{"a":"` + long + `"}}`,
			want: []string{"," + say(commands.RestartNotice) + "]"},
		},
		"no schema": {raw: repeated, unwanted: "structuredContent"},
		"a schema that takes shorter strings": {
			raw: repeated, schema: `{"type":"object","required":["content"]}`,
			want: []string{`"structuredContent":{"content":"AAA`, "The tool reader reads the whole result"},
		},
		"a schema that does not": {
			raw: repeated, schema: `{"properties":{"content":{"minLength":30000}}}`,
			isError: true, want: []string{"The call succeeded"}, unwanted: "structuredContent",
		},
		"a format, which a client may enforce": {
			raw: repeated, schema: `{"properties":{"content":{"format":"byte"}}}`, isError: true, unwanted: "structuredContent",
		},
		"many rows": {
			raw: `{"content":[],"structuredContent":{"rows":[` + strings.Repeat(`"\"",`, MinLimit) + `1]}}`, schema: `{"type":"object"}`,
			isError: true, want: []string{"The call succeeded", "call the tool reader"}, unwanted: "structuredContent",
		},
	} {
		t.Run(name, func(t *testing.T) {
			got := Result([]byte(c.raw), options(c.schema))
			if !json.Valid(got) || len(got) > MinLimit || commands.NewResult(got).IsError != c.isError {
				t.Fatalf("got %d bytes: %s", len(got), got)
			}
			for _, want := range append(c.want, fmt.Sprintf("This result has %d bytes", len(c.raw))) {
				if !strings.Contains(string(got), want) {
					t.Errorf("no %s in %s", want, got)
				}
			}
			if c.unwanted != "" && strings.Contains(string(got), c.unwanted) {
				t.Errorf("%s in %s", c.unwanted, got)
			}
		})
	}
}

func TestRepeatedContentIsCutWithFewCopies(t *testing.T) {
	text := strings.Repeat(`Nothing to see.\n`, 1<<16)
	rows := `{"rows":[` + strings.Repeat(`{"id":1,"name":"Ann"},`, 1<<16) + `{}]}`
	for name, raw := range map[string]string{
		"text":          `{"content":[` + say(text) + `],"structuredContent":{"content":"` + text + `"}}`,
		"indented JSON": `{"content":[` + say(strings.NewReplacer(`"`, `\"`, ",", `,\n  `).Replace(rows)) + `],"structuredContent":` + rows + `}`,
		"JSON":          `{"content":[` + say(strings.ReplaceAll(rows, `"`, `\"`)) + `],"structuredContent":` + rows + `}`,
	} {
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		Result([]byte(raw), options(`{"type":"object"}`))
		runtime.ReadMemStats(&after)
		if copies := (after.TotalAlloc - before.TotalAlloc) / uint64(len(raw)); copies > 16 {
			t.Errorf("%s: the cut allocates %d times the result's size", name, copies)
		}
	}
}

func BenchmarkResult(b *testing.B) {
	for _, mib := range []int{1, 10} {
		text := strings.Repeat(`Nothing to see.\n`, mib<<20/16)
		raw := []byte(`{"content":[` + say(text) + `],"structuredContent":{"content":"` + text + `"}}`)
		b.Run(fmt.Sprint(mib, "MiB"), func(b *testing.B) {
			o := options(`{"type":"object"}`)
			o.Limit = 1 << 20
			for b.Loop() {
				Result(raw, o)
			}
		})
	}
}
