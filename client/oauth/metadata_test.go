package oauth

import (
	"errors"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/mcpvisor/mcpvisor/internal/oauthspec"
)

// The check is called by itself, so nothing is dialled.
func TestTheDialerRefusesPrivateAddresses(t *testing.T) {
	for address, refused := range map[string]bool{
		"10.1.2.3:443": true, "[::ffff:192.168.7.7]:443": true, "[fe80::1%eth0]:443": true, "100.64.7.7:443": true, "0.0.0.0:443": true,
		"192.0.2.1:443": false, "127.0.0.1:443": false,
	} {
		if err := publicDialer(false).Control("tcp", address, nil); errors.Is(err, errPrivate) != refused {
			t.Errorf("%s gave %v", address, err)
		}
	}
	if err := publicDialer(true).Control("tcp", "127.0.0.1:443", nil); !errors.Is(err, errPrivate) {
		t.Errorf("loopback after a redirect gave %v", err)
	}
}

func TestMetadataIsBounded(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		for {
			if _, err := w.Write(make([]byte, 4096)); err != nil {
				return
			}
		}
	}))
	defer server.Close()
	if _, err := oauthspec.FetchMetadata[struct{}](t.Context(), New(Options{}).metadataClient(), server.URL); !errors.Is(err, oauthspec.ErrNotJSON) {
		t.Errorf("an endless document gave %v", err)
	}
}
