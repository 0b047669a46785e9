package config

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/mcpvisor/mcpvisor/internal/lazy"
)

const (
	// userVariable stays in a Server until [Server.ForUser] replaces it.
	userVariable = "${user.id}"
	// ownUserWord stands for the runtime's own user.
	ownUserWord = "default"
	// maxPlainID is the length of the longest id that is its own word. A UUID fits.
	maxPlainID = 40
	// maxCleanedID keeps a word with its hash within 63 bytes, the limit of a
	// host name's label and of a PostgreSQL name.
	maxCleanedID = 24
)

var (
	plainID       = lazy.Regexp(`^[a-z0-9][a-z0-9_-]*$`)
	lettersDigits = lazy.Regexp(`[a-z0-9]+`)
	windowsDevice = lazy.Regexp(`^(con|prn|aux|nul|com[0-9]|lpt[0-9])$`)
)

// PerUser reports whether the entry uses ${user.id}.
func (s Server) PerUser() bool {
	for _, text := range s.userTexts() {
		if namesUser(*text) {
			return true
		}
	}
	return slices.ContainsFunc(s.Args, namesUser) || slices.ContainsFunc(s.OAuth.Scopes, namesUser) ||
		valueNamesUser(s.Env) || valueNamesUser(s.Headers) || valueNamesUser(s.OAuth.AuthorizationParams) ||
		slices.ContainsFunc(s.Sandbox.paths(), namesUser) || bytes.Contains(s.Input, []byte(userVariable))
}

// ForUser returns a copy of s in which ${user.id} is replaced by a word for id.
// If s does not use it, ForUser returns s, but for one thing: an
// OAuth.AssertionFile without ${user.id} is the program's own identity, and is
// left out for other users unless s is Shared.
//
// The word is safe in a path, an argument, a URL or a header, and no two ids
// have the same one, even where case is ignored. An id such as "alice" or
// "u-1042" is its own word. Others are shortened and get a hash. The id "" is the
// runtime's own user, whose word is "default".
func (s Server) ForUser(id string) Server {
	if id != "" && !s.Shared && !namesUser(s.OAuth.AssertionFile) {
		s.OAuth.AssertionFile = ""
	}
	if !s.PerUser() {
		return s
	}
	word := userWord(id)
	fill := func(text string) string { return strings.ReplaceAll(text, userVariable, word) }

	s = s.clone()
	for _, text := range s.userTexts() {
		*text = fill(*text)
	}
	for _, list := range append(s.Sandbox.pathLists(), s.Args, s.OAuth.Scopes) {
		for i, item := range list {
			list[i] = fill(item)
		}
	}
	for _, values := range []map[string]string{s.Env, s.Headers, s.OAuth.AuthorizationParams} {
		for name, value := range values {
			values[name] = fill(value)
		}
	}
	s.Input = bytes.ReplaceAll(s.Input, []byte(userVariable), []byte(word))
	return s
}

// userTexts returns the single strings of s in which ${user.id} is replaced.
func (s *Server) userTexts() [13]*string {
	o := &s.OAuth
	return [...]*string{
		&s.Command, &s.Cwd, &s.URL,
		&o.ClientID, &o.ClientSecret, &o.RedirectURI, &o.Issuer, &o.Resource, &o.ClientMetadataURL,
		&o.AssertionFile, &o.IDPIssuer, &o.IDPClientID, &o.IDPClientSecret,
	}
}

func namesUser(text string) bool { return strings.Contains(text, userVariable) }

func valueNamesUser(values map[string]string) bool {
	for _, value := range values {
		if namesUser(value) {
			return true
		}
	}
	return false
}

// userWord returns what ${user.id} stands for. Users' files are named after it,
// so the word of an id must never change.
func userWord(id string) string {
	if id == "" {
		return ownUserWord
	}
	if isPlainID(id) {
		return id
	}
	cleaned := strings.Join(lettersDigits().FindAllString(strings.ToLower(id), maxCleanedID), "-")
	cleaned = strings.TrimRight(cleaned[:min(len(cleaned), maxCleanedID)], "-")
	sum := sha256.Sum256([]byte(id))
	// No plain id has two dashes in a row, so none can pose as this word.
	return fmt.Sprintf("%s--%x", cmp.Or(cleaned, "user"), sum[:16])
}

func isPlainID(id string) bool {
	if len(id) > maxPlainID || id == ownUserWord || strings.Contains(id, "--") {
		return false
	}
	return plainID().MatchString(id) && !windowsDevice().MatchString(id)
}

// forAnyUser returns s as it is for a user of whom nothing is known. Only a
// wildcard fits their word.
func (s Server) forAnyUser() Server {
	resolved := s.ForUser("any user")
	resolved.OAuth.AssertionFile = s.OAuth.AssertionFile // it is checked, whoever gets it
	return resolved
}

// checkUser finds the uses of ${user.id} that [Server.ForUser] cannot serve.
func (f *faults) checkUser(s Server) {
	f.when(s.Shared && s.PerUser(), `"shared" asks for one instance for all users, so the entry cannot use ${user.id}: keep one of them`)
	for _, place := range []struct {
		name  string
		texts []string
	}{
		{"the server's name", []string{s.Name}},
		{`"prefix"`, []string{s.Prefix}},
		{`"allowTools"`, s.Tools.Allow},
		{`"denyTools"`, s.Tools.Deny},
		{`"toolDescriptions"`, s.descriptionTexts()},
		{`"toolExamples"`, s.exampleTexts()},
		{`"inheritEnv"`, s.InheritEnv},
		{`a name in "env"`, slices.Collect(maps.Keys(s.Env))},
		{`a name in "oauth.authorizationParams"`, slices.Collect(maps.Keys(s.OAuth.AuthorizationParams))},
	} {
		if slices.ContainsFunc(place.texts, namesUser) {
			f.when(true, "%s cannot use ${user.id}, since it is the same for all users", place.name)
		}
	}
}

// userID returns what stands for ${user.id} until the user is known.
func (r *reader) userID() string {
	if r.at.key == nil {
		r.fail("cannot use ${user.id}, which only a server's entry has")
	}
	return userVariable
}

// refusesUser fails the setting if name uses ${user.id}. The name is that of a
// file, variable or input, and so is looked up before there is any user.
func (r *reader) refusesUser(kind, name string) bool {
	if namesUser(name) {
		r.fail("cannot use ${user.id} in the name of %s, which is read once for all users", kind)
	}
	return namesUser(name)
}

// literal returns a value that was looked up. It is meant as it stands, but a
// Server has no way to hold ${user.id} as text.
func (r *reader) literal(value string) string {
	if r.at.key != nil && namesUser(value) {
		r.fail("takes a value that holds ${user.id}, which works only where the entry itself writes it")
	}
	return value
}
