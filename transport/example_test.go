package transport_test

import (
	"context"
	"fmt"
	"log"
	"time"

	"github.com/mcpvisor/mcpvisor/config"
	"github.com/mcpvisor/mcpvisor/internal/testing/testserver"
	"github.com/mcpvisor/mcpvisor/transport"
)

// inbox is a Receiver that wants only messages.
type inbox chan transport.Message

func (in inbox) Receive(m transport.Message, _ int64) { in <- m }
func (inbox) Failed(int64, error)                     {}
func (inbox) Noise([]byte)                            {}
func (inbox) ProbeNow()                               {}
func (inbox) MissedNotifications()                    {}
func (inbox) Stale(error)                             {}
func (inbox) Ended(error)                             {}

func Example() {
	replies := make(inbox, 1)
	server := config.Server{Name: "demo", Transport: config.InMemory}
	conn, err := transport.Dial(context.Background(), server, transport.Options{Factory: testserver.Factory}, replies)
	if err != nil {
		log.Fatal(err)
	}
	defer conn.Close(time.Second)

	conn.Send(&transport.Request{ID: 1, Method: "ping", Params: []byte("{}")})
	fmt.Printf("%s\n", (<-replies).Result)
	// Output: {}
}
