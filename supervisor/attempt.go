package supervisor

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"reflect"
	"sync/atomic"
	"time"

	"github.com/mcpvisor/mcpvisor/client"
	"github.com/mcpvisor/mcpvisor/commands"
	"github.com/mcpvisor/mcpvisor/config"
	"github.com/mcpvisor/mcpvisor/transport"
)

var (
	errStartTimeout = errors.New("the server did not start in time")
	errCacheOnly    = errors.New("the runtime lists only from its cache")
	// errFreshInCache ends an attempt that the cache has made needless.
	errFreshInCache = errors.New("the cache has a fresh listing")
)

// attempt is one try to reach a server and, if that succeeds, the connection
// until it is closed. It runs on the connection's goroutine, and reports by mail.
type attempt struct {
	actor   *actorCore
	timeout time.Duration
	stderr  *stderrTail
	// instance is what the attempt starts.
	instance    *instance
	written     *config.Server // the entry, as it is for all users
	declaration *declaration
	roots       rootsExchange
	// onlyToList says that the server is lazy, and is not started if its listing is cached.
	onlyToList bool
	// ownFolders are named after the server's user, and may not exist yet.
	ownFolders []string

	ctx    context.Context // ends when the actor hangs up
	hangUp context.CancelFunc
	drain  context.Context // ends when calls in flight are no longer waited for
	// unhurried says that it was hung up with no limit on its calls in flight.
	unhurried atomic.Bool
	// tree is the last process that it has launched, or nil.
	tree atomic.Pointer[meteredTree]
	// connectedPeer is peer once the actor has heard of it, and belongs to the actor's goroutine.
	connectedPeer *client.Session

	// The rest belongs to the connection's goroutine.
	server config.Server // as the host's hook has completed it, once that has run
	// personal says that server, or the headers of a request, may hold one user's own credentials.
	personal bool
	offer    offer
	identity identity // at the start, and then at the last listing
	peer     *client.Session
}

// run returns why the attempt failed or its connection was lost, or nil after a hang-up.
func (at *attempt) run() error {
	listing, err := at.connect()
	if errors.Is(err, errFreshInCache) {
		at.actor.send(freshInCacheMsg{at.from()})
		return nil
	}
	if err != nil {
		at.reportEnd(err)
		return err
	}

	at.instance.stateless = at.server.Stateless || at.peer.Stateless()
	before := at.learn(listing)
	listing.Tools, listing.Prompts = at.offer.listing.raw.Tools, at.offer.listing.raw.Prompts // so that equal ones are held once
	at.forgetSlow()
	at.measureOnce()
	at.actor.send(connectedMsg{at.from(), at.peer, at.offer})
	at.writeCache(before)
	at.peer.Follow(at.ctx, listing, func(listing client.Listing) {
		before := at.learn(listing)
		at.actor.send(relistedMsg{at.from(), at.offer})
		at.writeCache(before)
	})

	err = at.peer.Err()
	if err != nil {
		at.reportEnd(err)
	}
	// A remote server's calls can end in their own time, beside the next connection.
	remote := at.peer.Transport() == config.HTTP || at.peer.Transport() == config.SSE
	if remote && (err != nil || at.unhurried.Load()) {
		at.actor.inBackground(notice{}, at.closePeer)
	} else {
		at.closePeer()
	}
	return err
}

func (at *attempt) from() from { return from{attempt: at} }

func (at *attempt) reportEnd(err error) {
	at.actor.send(endedMsg{at.from(), err, at.holdsForeignOffer()})
}

// closePeer lets the calls in flight finish first, for as long as they may.
func (at *attempt) closePeer() {
	at.peer.Drain(at.drain)
	at.peer.Close(cmp.Or(context.Cause(at.drain), errReplaced))
}

// closeAfterPanic answers the calls in flight and stops its server. The panic
// then goes on to suture, which logs it and starts the connection again.
func (at *attempt) closeAfterPanic() {
	value := recover()
	if value == nil {
		return
	}
	err := fmt.Errorf("the connection panicked: %v", value)
	at.reportEnd(err)
	if at.peer != nil {
		at.peer.Close(err)
	}
	panic(value)
}

// connect sets at.peer, and returns what the server lists.
func (at *attempt) connect() (client.Listing, error) {
	deadline := time.Now().Add(at.timeout)
	ctx, cancel := context.WithDeadlineCause(at.ctx, deadline, at.tooSlow())
	defer cancel()
	server, err := at.actor.credentials.prepare(ctx, at.server)
	if err != nil {
		return client.Listing{}, err
	}
	at.personal = at.personal || !reflect.DeepEqual(server, at.server) || (server.URL != "" && at.actor.rt.addsCredentials())
	at.server = server

	fresh := at.readCache(ctx)
	if fresh && at.onlyToList {
		return client.Listing{}, errFreshInCache
	}
	if at.actor.rt.cacheOnly {
		return client.Listing{}, errCacheOnly
	}

	if err := makeOwnFolders(at.ownFolders); err != nil {
		return client.Listing{}, err
	}
	if server.Command != "" {
		return at.launchInTurn(time.Until(deadline))
	}
	if server.URL != "" && at.offer.live {
		server.Transport = at.offer.listing.transport // the one that worked
	}
	return at.dialAndList(ctx, server, at.options(ctx))
}

func (at *attempt) tooSlow() error { return fmt.Errorf("%w (%v)", errStartTimeout, at.timeout) }

func (at *attempt) dialAndList(ctx context.Context, server config.Server, opts client.Options) (_ client.Listing, err error) {
	at.peer, err = client.Connect(ctx, server, opts)
	if err != nil {
		return client.Listing{}, err
	}
	at.peer.Listen(ctx)
	return at.list(ctx)
}

func (at *attempt) list(ctx context.Context) (client.Listing, error) {
	// What the server is slow to list is filled in from the last listing.
	var last client.Listing
	if at.offer.listing != nil && !at.holdsForeignOffer() {
		last = at.offer.listing.raw
	}
	listing, err := at.peer.List(ctx, last)
	if err == nil {
		return listing, nil
	}
	if ctx.Err() != nil {
		err = fmt.Errorf("%w: it does not list its tools", context.Cause(ctx))
	}
	at.peer.Abort(err)
	return client.Listing{}, err
}

func (at *attempt) options(ctx context.Context) client.Options {
	a, rt := at.actor, at.actor.rt
	opts := client.Options{
		Options: transport.Options{
			Logger: a.outputLog, Env: rt.env, Stderr: at.stderr.add, Spared: a.noteSpared, HTTPClient: rt.httpClientFor(a.name, a.credentials.user),
			Factory: rt.inProcess[a.name].server, Transport: rt.inProcess[a.name].transport,
		},
		Info: rt.info, Extensions: rt.extensions, Legacy: at.offer.legacy, LogLevel: rt.logLevel,
		Mask: a.masker.Hide, Notify: a.notified, Log: a.logToClient, Untied: a.serveByClient, Asked: rt.questions.add,
	}
	opts.Process = at.processOptions(ctx)
	if d := at.declaration; d != nil {
		opts.Declared = &client.Declared{Info: d.info, Capabilities: d.capabilities}
	}
	if at.server.URL != "" {
		opts.Authorizer = a.credentials.authorizerFor(ctx, at.server)
	}
	if rt.headers != nil {
		opts.Headers = func(ctx context.Context) (http.Header, error) { return a.credentials.hostHeaders(ctx, a.name) }
	}
	if !rt.noElicit {
		opts.Elicit = a.askUntied
	}
	if rt.onSample != nil {
		opts.Sample = func(ctx context.Context, params json.RawMessage) (json.RawMessage, error) {
			owner, _ := rt.board.causeOf(a.row)
			return rt.onSample(commands.WithOwner(ctx, owner), a.name, params)
		}
	}
	if rt.roots != nil || at.declaration != nil {
		opts.Roots = at.offerRoots
	}
	if rt.tracers != nil {
		opts.Meta = traceContext
	}
	return opts
}

// httpClientFor keeps the cookie jar of the host's own client for the runtime's own user.
func (rt *Runtime) httpClientFor(server, user string) *http.Client {
	if toFake := rt.staged().Client(server); toFake != nil {
		return toFake
	}
	if user == "" || rt.mcpClient.Jar == nil {
		return rt.mcpClient
	}
	withoutJar := *rt.mcpClient
	withoutJar.Jar = nil
	return &withoutJar
}

// addsCredentials reports whether the host may add a user's own credentials to requests, by a hook or a cookie jar.
func (rt *Runtime) addsCredentials() bool { return rt.headers != nil || rt.mcpClient.Jar != nil }
