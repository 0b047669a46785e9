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
	// Most clients of a proxy have roots. If each had to start every server to see its
	// tools, nothing could be cached, so one user's clients stand in for each other.
	hasRoots := at.actor.row.roots.Load() != nil
	switch {
	case o.fetchedBy.entry == "" || (hasRoots && at.declaration == nil) || in.written.Load():
		return reachInstance
	case at.personal || mayHaveLogin || hasRoots || in.called.Load():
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

// offers are kept for sessions that have no instance, by the listingKey of the variant and client that each was made for.
type offers map[string]offer

// maxOffers bounds them, since clients choose their own names and capabilities.
const maxOffers = 32

func listingKey(v *variant, client *declaration) string { return v.listingKey() + client.listingKey() }

func (kept offers) find(v *variant, client *declaration) offer {
	if o, found := kept[listingKey(v, client)]; found {
		return o
	}
	if runtimes := kept[listingKey(v, nil)]; runtimes.isModern() { // such a server lists the same for every client
		return runtimes
	}
	return offer{}
}

// remember keeps an offer to a client for the sessions that have no instance, as far as it reaches.
func (b *board) remember(e *entry, u *user, key string, o offer) {
	a := u.accounts[e.name]
	switch {
	case o.listing == nil && a != nil: // as after a change of login
		b.clearOffers(e, &a.offers)
	case o.reach == reachUser:
		b.replaceOffer(e, &u.account(e.name, b.now()).offers, key, o)
	case o.reach == reachEveryone:
		b.replaceOffer(e, &e.common, key, o)
		if a != nil {
			b.replaceOffer(e, &a.offers, key, offer{})
		}
	}
}

func (b *board) replaceOffer(e *entry, kept *offers, key string, next offer) {
	old := (*kept)[key].listing
	delete(*kept, key)
	if next.listing != nil {
		b.makeRoomForOffer(e, kept)
		next.listing = b.hold(e, next.listing)
		(*kept)[key] = next
	}
	b.drop(e, old)
}

// makeRoomForOffer drops any one if need be, but not the runtime's own.
func (b *board) makeRoomForOffer(e *entry, kept *offers) {
	if *kept == nil {
		*kept = offers{}
	}
	for key := range *kept {
		if len(*kept) >= maxOffers && key != "" {
			b.replaceOffer(e, kept, key, offer{})
		}
	}
}

func (b *board) clearOffers(e *entry, kept *offers) {
	for key := range *kept {
		b.replaceOffer(e, kept, key, offer{})
	}
}

// forgetOffers drops what is known of an entry beside its rows.
func (b *board) forgetOffers(e *entry) {
	b.clearOffers(e, &e.common)
	for _, u := range b.users {
		if a := u.accounts[e.name]; a != nil {
			b.clearOffers(e, &a.offers)
			a.needsLogin = nil
		}
	}
	b.version.Add(1)
}
