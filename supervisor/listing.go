package supervisor

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"sync/atomic"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpvisor/mcpvisor/client"
	"github.com/mcpvisor/mcpvisor/commands"
	"github.com/mcpvisor/mcpvisor/config"
	"github.com/mcpvisor/mcpvisor/internal/jsonx"
)

// listing is what a server has said of itself: its handshake, tools and prompts.
// An entry holds equal listings once, however many instances and users have them.
type listing struct {
	// These never change.
	digest    listingDigest
	handshake mcp.InitializeResult
	transport config.Transport // "" if it comes from the cache
	raw       client.Listing

	// catalogue is raw under the entry's filter, prefix, descriptions and examples.
	catalogue atomic.Pointer[client.Catalogue]

	// The rest is guarded by the board's lock.
	builtFor *config.Server  // the entry that catalogue was built for
	holders  int             // the rows, accounts and entry that have it
	tools    []commands.Tool // those of the catalogue whose names its entry owns
	version  uint64          // of tools; 0 if there are none
	clashes  []string
}

type listingDigest [sha256.Size]byte

func digestOf(handshake mcp.InitializeResult, transport config.Transport, raw client.Listing) listingDigest {
	hash := sha256.New()
	encoded, _ := jsonx.Marshal(&handshake) // it was decoded from JSON
	fmt.Fprintln(hash, transport, len(raw.Tools))
	for _, part := range slices.Concat([]json.RawMessage{encoded}, raw.Tools, raw.Prompts) {
		hash.Write(part)
		hash.Write([]byte{0})
	}
	return listingDigest(hash.Sum(nil))
}

// listingOf returns the entry's listing with this content, or else a new one. That
// reads every tool's definition, so it takes no lock for it.
func (b *board) listingOf(e *entry, handshake mcp.InitializeResult, transport config.Transport, raw client.Listing) *listing {
	digest := digestOf(handshake, transport, raw)
	b.mu.RLock()
	held, server := e.listings[digest], e.server
	b.mu.RUnlock()
	if held != nil {
		return held
	}
	l := &listing{digest: digest, handshake: handshake, transport: transport, raw: raw}
	l.buildCatalogue(server)
	return l
}

func (l *listing) buildCatalogue(server *config.Server) {
	l.builtFor = server
	reached := *server
	reached.Transport = cmp.Or(l.transport, server.Transport)
	l.catalogue.Store(client.NewCatalogue(reached, l.handshake.ProtocolVersion, l.raw))
}

// isBuiltFor reports whether the catalogue is right under an entry's settings.
func (l *listing) isBuiltFor(server *config.Server) bool {
	old := l.builtFor
	return old.Prefix == server.Prefix && old.Deferred == server.Deferred && reflect.DeepEqual(old.Tools, server.Tools) &&
		maps.Equal(old.ToolDescriptions, server.ToolDescriptions) &&
		maps.EqualFunc(old.ToolExamples, server.ToolExamples, slices.Equal)
}

// hold counts one more holder of a listing, which may be nil, and returns the one to hold.
func (b *board) hold(e *entry, l *listing) *listing {
	if l == nil {
		return nil
	}
	if held := e.listings[l.digest]; held != nil {
		held.holders++
		return held
	}
	if !l.isBuiltFor(e.server) {
		l.buildCatalogue(e.server)
	}
	l.holders, e.listings[l.digest] = 1, l
	b.claimNames(e, l)
	return l
}

// drop undoes a hold.
func (b *board) drop(e *entry, l *listing) {
	if l == nil {
		return
	}
	l.holders--
	if l.holders == 0 {
		delete(e.listings, l.digest)
		b.names.releaseUncontested(e, l.catalogue.Load())
	}
}

// rebuildCatalogues applies a changed filter, prefix, description or example to all listings of an entry.
func (b *board) rebuildCatalogues(e *entry) {
	var old []*client.Catalogue
	for _, l := range e.listings {
		if !l.isBuiltFor(e.server) {
			old = append(old, l.catalogue.Load())
			l.buildCatalogue(e.server)
			b.claimNames(e, l)
		}
	}
	for _, catalogue := range old {
		b.names.releaseUncontested(e, catalogue)
	}
}

// lists reports whether any listing of the entry has a tool.
func (e *entry) lists(tool string) bool {
	for _, l := range e.listings {
		if l.catalogue.Load().Tool(tool) != nil {
			return true
		}
	}
	return false
}

// setTools gives a listing the tools that it shows. Equal lists of an entry have
// one version, so that a restart is no change to those who follow the tools.
func (b *board) setTools(e *entry, l *listing, tools []commands.Tool) {
	if len(tools) == 0 {
		l.tools, l.version = nil, 0
		b.version.Add(1)
		return
	}
	same := func(a, b commands.Tool) bool {
		return a.Name == b.Name && a.Deferred == b.Deferred && bytes.Equal(a.Raw, b.Raw) && slices.Equal(a.Examples, b.Examples)
	}
	for _, other := range e.listings {
		if slices.EqualFunc(tools, other.tools, same) {
			l.tools, l.version = tools, other.version
			b.version.Add(1)
			return
		}
	}
	l.tools, l.version = tools, b.version.Add(1)
}
