// Command client is the host that the official conformance suite runs, with the
// URL of a mock server as its argument. It uses only mcpvisor's public API, and
// pins no protocol version.
package main

import (
	"cmp"
	"context"
	"crypto/x509"
	"encoding/json"
	"encoding/pem"
	"errors"
	"fmt"
	"log"
	"os"
	"strings"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"
	"go.uber.org/zap"

	"github.com/mcpvisor/mcpvisor/client/oauth"
	"github.com/mcpvisor/mcpvisor/client/oauth/signedjwt"
	"github.com/mcpvisor/mcpvisor/commands"
	"github.com/mcpvisor/mcpvisor/config"
	"github.com/mcpvisor/mcpvisor/supervisor"
)

const server = "mock"

// scenario is what the suite tells its client.
type scenario struct {
	Name         string `json:"name"`
	ClientID     string `json:"client_id"`
	ClientSecret string `json:"client_secret"`
	PrivateKey   string `json:"private_key_pem"`
	WorkloadJWT  string `json:"valid_jwt"`
	IDToken      string `json:"idp_id_token"`
	IDPIssuer    string `json:"idp_issuer"`
	IDPClientID  string `json:"idp_client_id"`
	ToolCalls    []call `json:"toolCalls"`
}

type call struct {
	Name      string          `json:"name"`
	Arguments json.RawMessage `json:"arguments"`
}

func main() {
	if len(os.Args) != 2 {
		log.Fatal("usage: MCP_CONFORMANCE_SCENARIO=NAME client URL")
	}
	if err := run(os.Args[1]); err != nil {
		log.Fatal(err)
	}
}

func run(url string) error {
	s := scenario{Name: os.Getenv("MCP_CONFORMANCE_SCENARIO")}
	if given := os.Getenv("MCP_CONFORMANCE_CONTEXT"); given != "" {
		if err := json.Unmarshal([]byte(given), &s); err != nil {
			return fmt.Errorf("MCP_CONFORMANCE_CONTEXT: %w", err)
		}
	}
	handler, err := s.handler()
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(context.Background(), 25*time.Second)
	defer cancel()
	rt, err := supervisor.MCP().
		WithServers(config.Server{
			Name:     server,
			URL:      url,
			NoPrefix: true,
			OAuth:    s.settings(),
		}).
		WithOAuthHandler(handler).
		WithRoots(".").
		OnSampling(sample).
		WithLogger(zap.NewExample()).
		Spawn(ctx)
	if err != nil {
		return err
	}
	defer rt.Close()
	h := &host{Runtime: rt}
	go h.answer(ctx, rt.Elicitations())
	return h.play(ctx, s)
}

// sample is there so that the suite checks how sampling is declared.
func sample(context.Context, string, *mcp.CreateMessageParams) (*mcp.CreateMessageResult, error) {
	return nil, errors.New("this host has no model")
}

func (s scenario) settings() config.OAuth {
	settings := config.OAuth{ClientID: s.ClientID, ClientSecret: s.ClientSecret, IDPIssuer: s.IDPIssuer, IDPClientID: s.IDPClientID}
	switch {
	case s.WorkloadJWT != "":
		settings.Grant = config.GrantJWTBearer
	case s.IDToken != "":
		settings.Grant = config.GrantEnterprise
	}
	return settings
}

func (s scenario) handler() (commands.OAuthHandler, error) {
	switch jwt := cmp.Or(s.WorkloadJWT, s.IDToken); {
	case jwt != "":
		return oauth.WorkloadIdentity(func(context.Context, string) (string, error) { return jwt, nil }), nil
	case s.PrivateKey != "":
		block, _ := pem.Decode([]byte(s.PrivateKey))
		if block == nil {
			return nil, errors.New("the private key is not PEM")
		}
		key, err := x509.ParsePKCS8PrivateKey(block.Bytes)
		if err != nil {
			return nil, err
		}
		return signedjwt.New(key, "")
	case strings.HasPrefix(s.Name, "auth/client-credentials"):
		return oauth.ClientCredentials(), nil
	}
	grant := oauth.Elicit()
	// The suite expects this name, and nothing fetches it.
	grant.ClientMetadataURL = "https://conformance-test.local/client-metadata.json"
	return grant, nil
}
