package config

import (
	"path/filepath"
	"testing"
)

func TestAnAssertionFileStartsAtItsProject(t *testing.T) {
	dir := t.TempDir()
	file := write(t, dir, "mcp.json", string(wrap(`{"url": "https://x", "oauth": {"grant": "jwt_bearer", "assertionFile": "secrets/jwt"}}`)))
	servers := load(t, testLoader, file)
	equal(t, servers[0].OAuth.AssertionFile, filepath.Join(dir, "secrets", "jwt"))
}

func TestAnAssertionFileIsWithheldFromOtherUsers(t *testing.T) {
	own := Server{URL: "https://x", OAuth: OAuth{Grant: GrantJWTBearer, AssertionFile: "/jwt"}}
	shared, perUserURL, perUserFile := own, own, own
	shared.Shared = true
	perUserURL.URL = "https://x/${user.id}"
	perUserFile.OAuth.AssertionFile = "/${user.id}"

	equal(t, own.ForUser("").OAuth.AssertionFile, "/jwt")
	equal(t, own.ForUser("ann").OAuth.AssertionFile, "")
	equal(t, shared.ForUser("ann").OAuth.AssertionFile, "/jwt")
	equal(t, perUserURL.ForUser("ann").OAuth.AssertionFile, "")
	equal(t, perUserFile.ForUser("ann").OAuth.AssertionFile, "/ann")
}
