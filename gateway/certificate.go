package gateway

import (
	"bytes"
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"os"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"go.uber.org/zap"

	"github.com/mcpvisor/mcpvisor/internal/filewatch"
	"github.com/mcpvisor/mcpvisor/internal/loopback"
)

// WithTLS gives [NewHTTPServer] a certificate chain and its key, from PEM files that may be one.
// When the files change, new connections get the new certificate. While they hold
// no whole and matching pair, or an expired one, the last good pair stays in use.
func WithTLS(certFile, keyFile string) Option {
	return func(s *Server) { s.certificate = &certificate{certFile: certFile, keyFile: keyFile} }
}

// certificate is the last good pair that its files have held.
type certificate struct {
	certFile, keyFile string
	files             filewatch.Files
	current           atomic.Pointer[tls.Certificate]
}

// load changes nothing if it fails.
func (c *certificate) load(ctx context.Context) error {
	var pair tls.Certificate
	err := c.files.Read(ctx, func(onRead func(string)) (err error) {
		onRead(c.certFile)
		onRead(c.keyFile)
		pair, err = readKeyPair(c.certFile, c.keyFile)
		return err
	})
	if err != nil {
		return fmt.Errorf("the certificate %s with the key %s: %w", c.certFile, c.keyFile, err)
	}
	c.current.Store(&pair)
	return nil
}

// follow loads the files whenever they have changed, until ctx ends.
func (c *certificate) follow(ctx context.Context, log *zap.Logger) {
	c.files.Watch(ctx, log, func() {
		if err := c.load(ctx); err == nil {
			log.Info("the TLS certificate was reloaded", zap.Time("expires", c.current.Load().Leaf.NotAfter))
		} else if ctx.Err() == nil {
			log.Error("the gateway keeps its previous TLS certificate", zap.Error(err))
		}
	})
}

func readKeyPair(certFile, keyFile string) (tls.Certificate, error) {
	chain, err := os.ReadFile(certFile)
	if err != nil {
		return tls.Certificate{}, err
	}
	key, err := os.ReadFile(keyFile)
	if err != nil {
		return tls.Certificate{}, err
	}
	if hasBrokenBlock(chain) {
		return tls.Certificate{}, errors.New("a PEM block is cut off or damaged")
	}
	pair, err := tls.X509KeyPair(chain, key)
	if err != nil {
		return tls.Certificate{}, err
	}
	if pair.Leaf, err = x509.ParseCertificate(pair.Certificate[0]); err != nil { // a GODEBUG setting leaves it nil
		return tls.Certificate{}, err
	}
	if time.Now().After(pair.Leaf.NotAfter) {
		return tls.Certificate{}, fmt.Errorf("it expired at %s", pair.Leaf.NotAfter.Format(time.RFC3339))
	}
	return pair, nil
}

// hasBrokenBlock finds what crypto/tls would skip: it serves a chain whose intermediate is half written.
func hasBrokenBlock(data []byte) bool {
	whole := 0
	for block, rest := pem.Decode(data); block != nil; block, rest = pem.Decode(rest) {
		whole++
	}
	return whole != bytes.Count(data, []byte("-----BEGIN"))
}

func (c *certificate) tlsConfig() *tls.Config {
	return &tls.Config{
		MinVersion:     tls.VersionTLS12,
		GetCertificate: func(*tls.ClientHelloInfo) (*tls.Certificate, error) { return c.current.Load(), nil },
	}
}

// hostAt returns HOST:PORT for an address, with a host that the certificate has if there is one.
func (c *certificate) hostAt(address net.Addr) string {
	host, port, err := net.SplitHostPort(address.String())
	if err != nil {
		return address.String()
	}
	leaf := c.current.Load().Leaf
	exactName := slices.IndexFunc(leaf.DNSNames, func(name string) bool { return !strings.Contains(name, "*") })
	switch {
	case leaf.VerifyHostname(host) == nil:
	case loopback.IsHost(address.String()) && leaf.VerifyHostname("localhost") == nil:
		host = "localhost"
	case exactName >= 0:
		host = leaf.DNSNames[exactName]
	case len(leaf.IPAddresses) > 0:
		host = leaf.IPAddresses[0].String()
	}
	return net.JoinHostPort(host, port)
}

// vouchesForHost reports whether r came over TLS for a host that the certificate has.
// No other site can rebind such a name. c may be nil.
func (c *certificate) vouchesForHost(r *http.Request) bool {
	if c == nil || r.TLS == nil {
		return false
	}
	host := (&url.URL{Host: r.Host}).Hostname()
	return c.current.Load().Leaf.VerifyHostname(host) == nil
}
