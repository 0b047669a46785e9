package supervisor

import (
	"time"

	"github.com/mcpvisor/mcpvisor/client"
	"github.com/mcpvisor/mcpvisor/commands"
	"github.com/mcpvisor/mcpvisor/internal/wire"
)

// offer is a listing, and how it was come by. It outlasts connections, which is
// why tools stay listed through a restart. The zero offer lists nothing.
type offer struct {
	listing   *listing
	live      bool // from the server as it is now configured, and not from the cache
	fetchedBy identity
	// ownerUnknown marks a listing from version 1 of the cache, which did not name its login.
	ownerUnknown bool
	reach        reach

	legacy bool      // skip the probe for the modern era
	probed time.Time // when the era was last found out
}

// reach says for whom an offer can stand in, while they have no instance.
type reach int

const (
	reachInstance reach = iota // it may show what was done in one instance
	reachUser                  // it may depend on one user's credentials
	reachEveryone
)

func (o offer) tool(name string) *client.Tool {
	if o.listing == nil {
		return nil
	}
	return o.listing.catalogue.Load().Tool(name)
}

func (o offer) prompt(name string) *commands.Prompt {
	if o.listing == nil {
		return nil
	}
	return o.listing.catalogue.Load().Prompt(name)
}

// learn takes a listing into the attempt's offer, and returns the identity from before the listing.
func (at *attempt) learn(raw client.Listing) (before identity) {
	before = at.identity
	at.identity = at.identityAfterListing()

	a, o := at.actor, &at.offer
	o.listing = a.rt.board.listingOf(a.row.entry, at.peer.InitializeResult(), at.peer.Transport(), raw)
	o.live, o.fetchedBy, o.ownerUnknown = true, at.identity, false
	o.reach = at.reach()
	if !o.legacy {
		o.probed = time.Now()
	}
	o.legacy = !wire.IsModern(o.listing.handshake.ProtocolVersion)
	return before
}

// reach judges the attempt's offer as it is now.
func (at *attempt) reach() reach {
	o, in := at.offer, at.instance
	mayHaveLogin := o.fetchedBy.login != "" || (o.ownerUnknown && at.server.URL != "")
	switch {
	case o.fetchedBy.entry == "" || at.actor.row.roots.Load() != nil || in.written.Load():
		return reachInstance
	case at.personal || mayHaveLogin || in.called.Load():
		return reachUser
	}
	return reachEveryone
}

// adopt takes over what an attempt has learnt.
func (a *actor) adopt(learnt offer) {
	a.offer = learnt
	if learnt.live {
		a.last.anonymous = learnt.reach == reachEveryone
	}
}

// remember keeps an offer for the sessions that have no instance, as far as it reaches.
func (b *board) remember(e *entry, u *user, o offer) {
	switch {
	case o.reach == reachUser:
		b.replaceOffer(e, &u.account(e.name, b.now()).offer, o)
		return
	case o.reach == reachEveryone:
		b.replaceOffer(e, &e.common, o)
	case o.listing != nil:
		return
	}
	if a := u.accounts[e.name]; a != nil {
		b.replaceOffer(e, &a.offer, offer{})
	}
}

func (b *board) replaceOffer(e *entry, kept *offer, next offer) {
	old := kept.listing
	next.listing = b.hold(e, next.listing)
	*kept = next
	b.drop(e, old)
}

// forgetOffers drops what is known of an entry beside its rows.
func (b *board) forgetOffers(e *entry) {
	b.replaceOffer(e, &e.common, offer{})
	for _, u := range b.users {
		if a := u.accounts[e.name]; a != nil {
			b.replaceOffer(e, &a.offer, offer{})
			a.needsLogin = nil
		}
	}
	b.version.Add(1)
}
