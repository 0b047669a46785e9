package llm_test

import (
	"context"
	"fmt"
	"log"
	"regexp"
	"strings"

	"github.com/mcpvisor/mcpvisor/registry"
	"github.com/mcpvisor/mcpvisor/registry/llm"
)

func ExampleKeeper() {
	ctx := context.Background()
	var keeper llm.Keeper
	tools, err := registry.New(registry.Config{
		Policy:     registry.AllowRegistered(),
		Operations: []registry.Operation{keeper.Operation()},
	})
	if err != nil {
		log.Fatal(err)
	}

	padding := strings.Repeat(`{"state":"paid"},`, 10_000)
	orders := registry.TextResult(`[` + padding + `{"state":"late","id":9007199254740993},` + padding + `{}]`)
	content := keeper.Render(ctx, orders, nil)

	// The model finds the id in the note at the cut.
	id := regexp.MustCompile(`read_result with {"id":"(\w+)"`).FindStringSubmatch(content.Text)[1]
	res, err := tools.Invoke(ctx, "read_result", fmt.Appendf(nil, `{"id":%q,"path":"$[?@.state=='late'].id"}`, id))
	fmt.Println(keeper.Render(ctx, res, err).Text)
	// Output: 9007199254740993
}
