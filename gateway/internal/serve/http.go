package serve

import (
	"context"
	"fmt"
	"net/http"
	"time"

	"github.com/mcpvisor/mcpvisor/gateway/internal/access"
	"github.com/mcpvisor/mcpvisor/internal/wire"
)

// reopenMargin is how long after the drain a client is to reopen its stream.
const reopenMargin = 5 * time.Second

// ServeHTTP serves one request to the MCP endpoint, from a caller who has been identified.
// server becomes [Client.Server].
func (s *Server) ServeHTTP(w http.ResponseWriter, r *http.Request, caller *access.Caller, server string) {
	c := Client{Caller: caller, Account: s.accounts.Open(caller.ID), Server: server}
	defer c.Account.Close()

	version := r.Header.Get(wire.HeaderVersion)
	if id := r.Header.Get(wire.HeaderSession); id != "" && !wire.IsModern(version) {
		c.Session = s.sessions.enter(id, c)
		if c.Session == nil {
			refuse(w, r, http.StatusNotFound, "session not found")
			return
		}
		defer s.sessions.leave(c.Session)
	}

	switch {
	case r.Method == http.MethodPost:
		s.servePost(w, r, c)
	case c.Session == nil:
		w.Header().Set("Allow", "POST")
		refuse(w, r, http.StatusMethodNotAllowed, "without a session, only POST is served")
	case version != "" && !wire.Offers(version):
		refuse(w, r, http.StatusBadRequest, "unsupported protocol version")
	case r.Method == http.MethodGet:
		s.serveNotices(w, r, c)
	case r.Method == http.MethodDelete:
		IgnoreBody(w, r)
		s.sessions.end(c.Session)
		w.WriteHeader(http.StatusNoContent)
	default:
		w.Header().Set("Allow", "GET, POST, DELETE")
		refuse(w, r, http.StatusMethodNotAllowed, "only GET, POST and DELETE are served")
	}
}

func (s *Server) servePost(w http.ResponseWriter, r *http.Request, c Client) {
	if !isJSON(r.Header.Get("Content-Type")) {
		refuse(w, r, http.StatusUnsupportedMediaType, "the Content-Type must be "+wire.ContentJSON)
		return
	}
	takes := formats{json: accepts(r.Header, wire.ContentJSON), events: accepts(r.Header, wire.ContentEvents)}
	if !takes.json && !takes.events {
		refuse(w, r, http.StatusNotAcceptable, "Accept must have "+wire.ContentJSON+" or "+wire.ContentEvents)
		return
	}
	body := upload{account: c.Account}
	defer body.release()
	if err := body.read(w, r, s.limits.Load().MaxBodyBytes); err != nil {
		s.refuseUpload(w, r, err)
		return
	}

	out := newResponse(s.life, w, c.Account, takes)
	defer out.close()
	if batch := c.Session.readBatch(body.data); batch != nil {
		replies, requests := s.answerBatch(context.WithoutCancel(r.Context()), c, batch, out)
		out.finishFor(r.Context(), http.StatusOK, replies, requests...)
		return
	}
	m, err := wire.Parse(body.data)
	if err == nil && !m.IsRequest() {
		err = checkNotification(&m, r.Header)
	}
	switch {
	case err != nil:
		out.finish(http.StatusBadRequest, newReply(m.ID, nil, err))
	case m.IsRequest():
		req := newRequest(c, &m, out)
		req.header, req.Size = r.Header, len(body.data)
		s.serveRequest(r.Context(), req, out)
	default:
		c.Session.receive(m)
		out.finish(http.StatusAccepted, nil)
	}
}

// checkNotification also takes a reply.
func checkNotification(m *wire.Message, header http.Header) *wire.Error {
	version := header.Get(wire.HeaderVersion)
	_, needsID := requestMethods[m.Method]
	switch {
	case version != "" && !wire.Offers(version):
		return unsupportedVersion(version)
	case needsID:
		return invalidRequest("%q needs an id", m.Method)
	case wire.IsModern(version) && !m.IsReply() && header[wire.HeaderMethod] != nil:
		return wire.CheckHeader(header, wire.HeaderMethod, m.Method)
	}
	return nil
}

func (s *Server) serveRequest(client context.Context, r *Request, out *response) {
	if err := r.checkHeaders(); err != nil {
		out.finish(http.StatusBadRequest, newReply(r.ID, nil, err))
		return
	}
	hadSession := r.Session != nil
	if err := r.check(); err != nil {
		status := r.statusOf(err)
		if !r.Modern && !hadSession {
			status = http.StatusBadRequest
		}
		out.finish(status, newReply(r.ID, nil, err))
		return
	}

	ctx := client
	if !r.Modern {
		ctx = context.WithoutCancel(ctx) // only a modern client cancels by hanging up
	}
	if err := r.start(ctx, s.life); err != nil {
		out.finish(http.StatusBadRequest, newReply(r.ID, nil, err))
		return
	}
	result, err := s.answer(r)
	if !hadSession && r.Session != nil { // the request was initialize
		defer s.sessions.leave(r.Session)
		out.setHeader(wire.HeaderSession, r.Session.http.id)
	}
	out.finishFor(client, r.statusOf(err), newReply(r.ID, result, err), r)
}

// serveNotices serves a legacy session's stream. Its events have no ids, so there is nothing to resume.
func (s *Server) serveNotices(w http.ResponseWriter, r *http.Request, c Client) {
	switch {
	case r.ContentLength != 0:
		refuse(w, r, http.StatusBadRequest, "a GET has no body")
		return
	case !accepts(r.Header, wire.ContentEvents):
		refuse(w, r, http.StatusBadRequest, "Accept must have "+wire.ContentEvents)
		return
	case !c.Session.http.streaming.CompareAndSwap(false, true):
		refuse(w, r, http.StatusConflict, "the session has a stream already")
		return
	}
	defer c.Session.http.streaming.Store(false)
	out := newResponse(s.life, w, c.Account, formats{events: true})
	defer out.close()

	if s.streams.Err() != nil {
		// go-sdk's client takes a refusal for the end of the session, and fails its running calls.
		wait := s.limits.Load().Drain + reopenMargin
		_ = out.sendRaw(fmt.Sprintf("retry: %d\n\n", wait.Milliseconds()))
		return
	}
	ctx, cancel := s.StreamContext(r.Context(), c.Caller)
	defer cancel()
	defer context.AfterFunc(c.Session.ctx, cancel)()
	s.sessions.hooks.Connected(ctx, c.Session)
	if out.sendRaw(emptyComment) == nil { // some proxies hold the headers back until the body begins
		c.Session.serveStream(ctx, out)
	}
}
