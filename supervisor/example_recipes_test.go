package supervisor_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log"
	"log/slog"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpvisor/mcpvisor/commands"
	"github.com/mcpvisor/mcpvisor/config"
	"github.com/mcpvisor/mcpvisor/registry"
	"github.com/mcpvisor/mcpvisor/supervisor"
)

func ExampleBuilder_Use() {
	report := func(next registry.CallFunc) registry.CallFunc {
		return func(ctx context.Context, tool string, args json.RawMessage, opts ...commands.CallOption) (*commands.Result, error) {
			res, err := next(ctx, tool, args, opts...)
			fmt.Println(commands.OwnerOf(ctx).User, "called", tool, "with error", err)
			return res, err
		}
	}
	builder := supervisor.MCP().Use(report)

	ctx := context.Background()
	rt, err := builder.RegisterInMemoryServer("greeter", newGreeter).Spawn(ctx)
	if err != nil {
		log.Fatal(err)
	}
	defer rt.Close()
	_, _ = rt.User("user-1").Call(ctx, "greeter__greet", json.RawMessage(`{"name":"world"}`))
	// Output: user-1 called greeter__greet with error <nil>
}

func ExampleRuntime_Shutdown() {
	stopping, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()

	rt, err := supervisor.MCP().
		FromJSONFiles("mcp.json").
		WatchFiles().
		WithSlog(slog.Default()).
		WithoutElicitation(). // nobody is there to answer a server's question
		Spawn(stopping)
	if err != nil {
		log.Fatal(err)
	}

	<-stopping.Done()
	drain, cancel := context.WithTimeout(context.Background(), 30*time.Second)
	defer cancel()
	if err := rt.Shutdown(drain); err != nil {
		log.Print("some calls were cut short: ", err)
	}
}

// newBooking returns a server whose one tool asks a question.
func newBooking(context.Context, config.Server) (*mcp.Server, error) {
	server := mcp.NewServer(&mcp.Implementation{Name: "train"}, nil)
	mcp.AddTool(server, &mcp.Tool{Name: "book"}, func(ctx context.Context, req *mcp.CallToolRequest, _ struct{}) (*mcp.CallToolResult, any, error) {
		answer, err := req.Session.Elicit(ctx, &mcp.ElicitParams{
			Message:         "How many seats?",
			RequestedSchema: json.RawMessage(`{"type":"object","properties":{"seats":{"type":"integer","minimum":1}}}`),
		})
		if err != nil {
			return nil, nil, err
		}
		text := fmt.Sprint("booked ", answer.Content["seats"])
		return &mcp.CallToolResult{Content: []mcp.Content{&mcp.TextContent{Text: text}}}, nil, nil
	})
	return server, nil
}

func ExampleView_Answer() {
	ctx := context.Background()
	rt, err := supervisor.MCP().RegisterInMemoryServer("train", newBooking).Spawn(ctx)
	if err != nil {
		log.Fatal(err)
	}
	defer rt.Close()

	user := rt.User("user-1")
	asked := user.Elicitations()
	result := make(chan string)
	go func() {
		res, err := user.Call(ctx, "train__book", nil)
		if err != nil {
			log.Fatal(err)
		}
		result <- res.Text()
	}()
	id := (<-asked).ID

	for _, question := range user.Questions() {
		fmt.Println(commands.Printable(question.Message))
		for _, field := range question.Fields() {
			fmt.Println(commands.PrintableLine(field.Name + ": " + field.Summary()))
		}
	}

	submit := func(form json.RawMessage) {
		err := user.Answer(id, commands.Answer{Action: commands.Accepted, Content: form})
		var wrong *commands.FormError
		switch {
		case errors.As(err, &wrong):
			fmt.Println("show the form again, with", wrong.Fields)
		case errors.Is(err, commands.ErrQuestionEnded):
			fmt.Println("close the form")
		}
	}
	submit(json.RawMessage(`{"seats": 0}`))
	submit(json.RawMessage(`{"seats": 2}`))
	submit(json.RawMessage(`{"seats": 3}`))
	fmt.Println(<-result)
	// Output:
	// How many seats?
	// seats: integer, at least 1
	// show the form again, with map[seats:got 0, want at least 1]
	// close the form
	// booked 2
}

func ExampleView_Source() {
	ctx := context.Background()
	rt, err := supervisor.MCP().RegisterInMemoryServer("greeter", newGreeter).Spawn(ctx)
	if err != nil {
		log.Fatal(err)
	}
	defer rt.Close()

	reg, err := registry.New(registry.Config{Source: rt.Source(), Policy: registry.AllowRegistered()})
	if err != nil {
		log.Fatal(err)
	}
	defer reg.Close()

	_, err = reg.Invoke(ctx, "greeter__greet", json.RawMessage(`{"name":5}`))
	fmt.Println(errors.Is(err, commands.ErrInvalidArguments)) // the server was not called
	// Output: true
}
