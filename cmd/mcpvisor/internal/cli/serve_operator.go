package cli

import (
	"cmp"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/http"
	"sync"

	"github.com/spf13/cobra"
	"go.uber.org/zap"

	"github.com/mcpvisor/mcpvisor/gateway"
)

// operatorFlags are serve's flags for TLS and the admin address.
type operatorFlags struct {
	certFile, keyFile string
	adminAddress      string
	// isGiven tells an empty value, as from an unset variable, from none.
	isGiven func(flag string) bool
}

func (f *operatorFlags) addTo(cmd *cobra.Command) {
	cmd.Flags().StringVar(&f.certFile, "tls-cert", "", "serve HTTPS with the certificate chain in `FILE`, which can be rotated")
	cmd.Flags().StringVar(&f.keyFile, "tls-key", "", "read the certificate's key from `FILE`, if --tls-cert lacks it")
	cmd.Flags().StringVar(&f.adminAddress, "admin", "", "serve probes, and metrics by server and tool, on `ADDR`, such as :9090")
	f.isGiven = cmd.Flags().Changed
}

// gatewayOptions tries the certificate, so that a wrong one is refused before any server starts.
func (f *operatorFlags) gatewayOptions(overHTTP bool) ([]gateway.Option, error) {
	switch {
	case !f.isGiven("tls-cert") && !f.isGiven("tls-key"):
		return nil, nil
	case f.certFile == "":
		return nil, misuse(errors.New("TLS needs --tls-cert FILE"))
	case !overHTTP:
		return nil, misuse(errors.New("--tls-cert needs --http ADDR"))
	}
	keyFile := cmp.Or(f.keyFile, f.certFile)
	if _, err := tls.LoadX509KeyPair(f.certFile, keyFile); err != nil {
		return nil, misuse(fmt.Errorf("the certificate %s with the key %s: %w", f.certFile, keyFile, err),
			"Give a PEM certificate chain with --tls-cert, and its key with --tls-key.")
	}
	return []gateway.Option{gateway.WithTLS(f.certFile, keyFile)}, nil
}

func (f *operatorFlags) serveOn(web *http.Server, listener net.Listener) error {
	if f.certFile != "" {
		return web.ServeTLS(listener, "", "")
	}
	return web.Serve(listener)
}

// adminServer is the admin address. Without a listener it does nothing.
type adminServer struct {
	listener net.Listener
	web      *http.Server // nil until there is a gateway
	serving  sync.WaitGroup
}

func (f *operatorFlags) listenAdmin() (*adminServer, error) {
	if !f.isGiven("admin") {
		return &adminServer{}, nil
	}
	listener, err := gateway.ListenAdmin(f.adminAddress)
	if err != nil {
		return nil, misuse(err)
	}
	return &adminServer{listener: listener}, nil
}

func (s *adminServer) serve(gw *gateway.Server, log *zap.Logger) {
	if s.listener == nil {
		return
	}
	s.web = gateway.NewAdminServer(gw)
	log.Info("serving probes and metrics", zap.String("admin", "http://"+s.listener.Addr().String()))
	s.serving.Go(func() {
		if err := s.web.Serve(s.listener); !errors.Is(err, http.ErrServerClosed) {
			log.Error("the admin address is no longer served", zap.Error(err))
		}
	})
}

func (s *adminServer) close() {
	if s.web != nil {
		closeHTTP(s.web)
		s.serving.Wait()
	} else if s.listener != nil {
		_ = s.listener.Close()
	}
}
