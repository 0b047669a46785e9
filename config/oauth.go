package config

import "strings"

func (r *reader) scopes() { r.OAuth.Scopes = strings.Fields(strings.Join(r.list(), " ")) }

// resource reads a URL, or false for none.
func (r *reader) resource() {
	r.OAuth.Resource, r.OAuth.NoResource = "", r.at.value == false
	if !r.OAuth.NoResource {
		r.OAuth.Resource = r.text()
	}
}

func (r *reader) authorizationParam() {
	if !r.member() {
		return
	}
	if r.at.value == nil {
		delete(r.OAuth.AuthorizationParams, r.at.member)
		return
	}
	if r.OAuth.AuthorizationParams == nil {
		r.OAuth.AuthorizationParams = map[string]string{}
	}
	r.OAuth.AuthorizationParams[r.at.member] = r.text()
}
