package registry_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log"

	"github.com/mcpvisor/mcpvisor/commands"
	"github.com/mcpvisor/mcpvisor/registry"
)

type refundInput struct {
	Order string `json:"order" jsonschema:"the order's id"`
	Cents int64  `json:"cents"`
}

var refund = registry.Typed(
	registry.Operation{Name: "refund_order", Group: "shop", Summary: "Return money to a customer."},
	func(_ context.Context, _ registry.Request, in refundInput) (string, error) {
		return fmt.Sprintf("refunded %d cents of %s", in.Cents, in.Order), nil
	})

func Example() {
	ctx := context.Background()
	reg, err := registry.New(registry.Config{Policy: registry.AllowRegistered(), Operations: []registry.Operation{refund}})
	if err != nil {
		log.Fatal(err)
	}

	page, err := reg.Search(ctx, registry.Query{Text: "give a customer their money back"})
	if err != nil {
		log.Fatal(err)
	}
	_, err = reg.Invoke(ctx, page.Hits[0].Name, json.RawMessage(`{"order":"A7","cents":"all"}`))
	fmt.Println(err)
	// Output: invalid arguments for refund_order: cents: got string, want integer
}

func ExamplePolicy() {
	policy := registry.Policy{
		ScopeKey: userOf, // the identity that the service put in the context
		Authorize: func(ctx context.Context, req registry.Request) error {
			if req.Action == registry.Execute && !req.Operation.ReadOnly && userOf(ctx) != "support" {
				return errors.New("only support may change things")
			}
			return nil
		},
	}.Deny("*__delete_*")

	reg, err := registry.New(registry.Config{Policy: policy, Operations: []registry.Operation{refund}})
	if err != nil {
		log.Fatal(err)
	}
	_, err = reg.Invoke(as(context.Background(), "guest"), "refund_order", json.RawMessage(`{"order":"A7","cents":500}`))
	fmt.Println(err)
	// Output: refund_order is denied: only support may change things
}

func ExampleRegistry_Start() {
	ctx := context.Background()
	reg, err := registry.New(registry.Config{Policy: registry.AllowRegistered().Confirm(), Operations: []registry.Operation{refund}})
	if err != nil {
		log.Fatal(err)
	}
	defer reg.Close()

	out, err := reg.Start(ctx, "refund_order", json.RawMessage(`{"order":"A7","cents":5e2}`))
	for err == nil && out.Suspended != nil {
		fmt.Println(out.Suspended.Question.Message) // the answer may come in a later request
		out, err = reg.Resume(ctx, out.Suspended, commands.Answer{Action: commands.Accepted})
	}
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(out.Result.Text())
	// Output:
	// Run refund_order with {"order":"A7","cents":500}?
	// refunded 500 cents of A7
}
