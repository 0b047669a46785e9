package supervisor

import (
	"cmp"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpvisor/mcpvisor/client"
	"github.com/mcpvisor/mcpvisor/config"
	"github.com/mcpvisor/mcpvisor/internal/wire"
)

// offer is what a server has told us: its handshake and its listing. It outlasts
// connections, which is why tools stay listed through a restart.
type offer struct {
	live      bool // from the server as it is now configured, and not from the cache
	fetchedBy identity
	// ownerUnknown marks a listing from version 1 of the cache, which did not name its login.
	ownerUnknown bool

	handshake mcp.InitializeResult
	transport config.Transport
	legacy    bool      // skip the probe for the modern era
	probed    time.Time // when the era was last found out

	listing client.Listing
	// catalogue is the listing under the entry's filter and prefix. Only the actor
	// sets it, since those can change while a connection lasts.
	catalogue *client.Catalogue
}

// learn takes a listing into the attempt's offer, and returns the identity from before the listing.
func (at *attempt) learn(listing client.Listing) (before identity) {
	before = at.identity
	at.identity = at.identityAfterListing()

	o := &at.offer
	o.live, o.fetchedBy, o.ownerUnknown = true, at.identity, false
	o.handshake, o.transport, o.listing = at.session.Greeting(), at.session.Transport(), listing
	if !o.legacy {
		o.probed = time.Now()
	}
	o.legacy = !wire.IsModern(o.handshake.ProtocolVersion)
	return before
}

// adopt takes over what an attempt has learnt. It keeps the catalogue if nothing
// in it changed, so that a restart rebuilds nothing.
func (a *actor) adopt(learnt offer) {
	old := a.offer
	sameProtocol := learnt.handshake.ProtocolVersion == old.handshake.ProtocolVersion && learnt.transport == old.transport
	if old.catalogue != nil && sameProtocol && learnt.listing.Equal(old.listing) {
		learnt.listing, learnt.catalogue = old.listing, old.catalogue
	} else {
		learnt.buildCatalogue(a.server)
	}
	a.offer = learnt
}

// forgetOffer drops all that the server has told an identity that is gone.
func (a *actor) forgetOffer() { a.adopt(offer{}) }

// buildCatalogue applies an entry's filter and prefix to the listing.
func (o *offer) buildCatalogue(server config.Server) {
	server.Transport = cmp.Or(o.transport, server.Transport)
	o.catalogue = client.NewCatalogue(server, o.handshake.ProtocolVersion, o.listing)
}
