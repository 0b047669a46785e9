package commands_test

import (
	"encoding/json"
	"fmt"

	"github.com/mcpvisor/mcpvisor/commands"
)

func Example() {
	result := commands.NewResult(json.RawMessage(`{"content":[{"type":"text","text":"2 rows"}],"structuredContent":{"last":9007199254740993}}`))
	fmt.Println(result.Text(), string(result.Structured()), result.IsError)
	// Output: 2 rows {"last":9007199254740993} false
}

func ExampleElicitation_Accept() {
	question := commands.NewElicitation(commands.Question{
		Message: "How many seats?",
		Schema:  json.RawMessage(`{"properties":{"seats":{"type":"integer","minimum":1},"class":{"default":"second"}}}`),
	})
	fmt.Println(question.Accept(map[string]int{"seats": 0}))
	fmt.Println(question.Accept(map[string]int{"seats": 2}))
	fmt.Println(string(question.Answer().Content))
	// Output:
	// invalid answer: seats: got 0, want at least 1
	// <nil>
	// {"class":"second","seats":2}
}
