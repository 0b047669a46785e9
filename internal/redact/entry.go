package redact

import (
	"encoding/base64"
	"maps"
	"net/url"
	"slices"
	"strings"
)

// Entry is the part of a server's config entry that may hold secrets.
type Entry struct {
	// Command is no secret, but tells which of Args are none either.
	Command         string
	Args            []string
	Env             map[string]string
	URL             string
	Headers         map[string]string
	ClientSecret    string
	IDPClientSecret string
}

// secretsOf takes every value of an entry for a secret, but those that are known to be none.
func secretsOf(s Entry) []secret {
	values := slices.Concat(pieces(s.ClientSecret), pieces(s.IDPClientSecret), urlSecrets(s.URL), keysInPath(s.URL))
	for _, value := range s.Headers {
		values = append(values, pieces(value)...)
	}
	for name, value := range s.Env {
		if !strings.EqualFold(name, "PATH") && !isPath(name, value) {
			values = append(values, pieces(value)...)
		}
	}
	var secrets []secret
	public := publicArguments(s.Command, s.Args)
	for i, arg := range s.Args {
		if public[i] {
			continue
		}
		name, value, assigns := strings.Cut(arg, "=")
		if assigns && isOption(name) && len(arg) >= minLength {
			// The name stays, and lets even a short value be recognised.
			whole := newSecret(arg)
			whole.label = len(name) + 1
			secrets = append(secrets, whole)
			values = append(values, pieces(value)...)
			continue
		}
		found := pieces(arg)
		if i > 0 && isScriptOption(s.Command, s.Args[i-1]) && endsInPublicWord(arg) {
			found = slices.DeleteFunc(found, func(piece string) bool { return strings.HasSuffix(arg, " "+piece) })
		}
		values = append(values, found...)
	}
	distinct := map[string]bool{}
	for _, value := range values {
		if len(value) >= minLength {
			distinct[value] = true
		}
	}
	for _, value := range slices.Sorted(maps.Keys(distinct)) {
		secrets = append(secrets, newSecret(value))
	}
	return secrets
}

// keysInPath returns the segments of a URL's path that look random. Some hosted
// servers give each account a URL with its key there.
func keysInPath(raw string) []string {
	u, err := url.Parse(raw)
	if err != nil || u.Host == "" {
		return nil
	}
	return slices.DeleteFunc(strings.Split(u.Path, "/"), isWords)
}

// pieces adds the login of a Basic header, and the keys in a URL's path, to the parts of value.
func pieces(value string) []string {
	found := append(parts(value), keysInPath(value)...)
	scheme, encoded, _ := strings.Cut(value, " ")
	login, err := base64.StdEncoding.DecodeString(encoded)
	if strings.EqualFold(scheme, "Basic") && err == nil {
		user, password, _ := strings.Cut(string(login), ":")
		found = append(found, string(login), user, password)
	}
	return found
}
