package llm_test

import (
	"fmt"
	"strconv"
	"strings"
	"testing"

	"github.com/mcpvisor/mcpvisor/commands"
	"github.com/mcpvisor/mcpvisor/registry"
	"github.com/mcpvisor/mcpvisor/registry/llm"
)

// rows returns JSON of about that many bytes. Only its last row is named "last".
func rows(size int) *commands.Result {
	var text strings.Builder
	text.WriteString(`{"rows":[`)
	for i := int64(1); text.Len() < size; i++ {
		fmt.Fprintf(&text, `{"id":%d,"name":"Customer %d","city":"Zürich","tags":["new","paid"]},`, 1<<60+i, i)
	}
	text.WriteString(`{"id":1152921504606846976,"name":"last"}]}`)
	return registry.TextResult(text.String())
}

func BenchmarkKeeper(b *testing.B) {
	for _, mib := range []int{1, 10} {
		var k llm.Keeper
		res := rows(mib << 20)
		b.Run(fmt.Sprintf("keep/%dMiB", mib), func(b *testing.B) {
			for b.Loop() {
				k.Render(b.Context(), res, nil)
			}
		})
		id := keptID.FindStringSubmatch(k.Render(b.Context(), res, nil).Text)[1]
		reader := k.Operation()
		for _, c := range []struct{ name, query, want string }{
			{"range", fmt.Sprintf(`"offset":%d`, mib<<19), "Customer"},
			{"search", `"search":"last"`, "last"},
			{"path", `"path":"$.rows[-1].name"`, "last"},
			{"filter", `"path":"$.rows[?@.id==1152921504606846976].name"`, "last"},
			{"descendants", `"path":"$..none"`, "selects nothing"},
		} {
			b.Run(fmt.Sprintf("%s/%dMiB", c.name, mib), func(b *testing.B) {
				arguments := fmt.Appendf(nil, `{"id":%q,%s}`, id, c.query)
				for b.Loop() {
					answer, err := reader.Call(b.Context(), arguments)
					if err != nil || !strings.Contains(string(answer.Raw), c.want) {
						b.Fatal(answer, err)
					}
				}
			})
		}
	}
}

// BenchmarkKeeperWhenFull keeps one more result of 2 KiB, for which another session's must go.
func BenchmarkKeeperWhenFull(b *testing.B) {
	res := registry.TextResult(strings.Repeat("x", 2<<10))
	for _, sessions := range []int{1000, 10_000} {
		b.Run(fmt.Sprint(sessions, "sessions"), func(b *testing.B) {
			k := llm.Keeper{Limits: llm.Limits{Text: 1 << 10}, MaxBytes: sessions * 2560}
			session := 0
			keepOne := func() {
				session++
				k.Render(commands.WithOwner(b.Context(), commands.Owner{Session: strconv.Itoa(session)}), res, nil)
			}
			for range sessions {
				keepOne()
			}
			for b.Loop() {
				keepOne()
			}
		})
	}
}
