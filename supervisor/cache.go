package supervisor

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"hash/crc32"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"
	"go.uber.org/zap"

	"github.com/mcpvisor/mcpvisor/client"
	"github.com/mcpvisor/mcpvisor/config"
	"github.com/mcpvisor/mcpvisor/internal/atomicfile"
	"github.com/mcpvisor/mcpvisor/internal/bridge"
	"github.com/mcpvisor/mcpvisor/internal/jsonx"
	"github.com/mcpvisor/mcpvisor/internal/redact"
	"github.com/mcpvisor/mcpvisor/internal/wire"
)

const (
	cacheVersion = 2
	// cacheFresh is how long an entry spares a lazy server its start.
	cacheFresh = 24 * time.Hour
	// eraLife is how long the probe is skipped, since a server may learn the modern era.
	eraLife = 7 * cacheFresh
	// cacheLife is how long the entry of a server that is no longer run is kept.
	cacheLife = 30 * cacheFresh
)

// cache keeps listings on disk, a file for each server and set of credentials. Any fault is a miss.
type cache struct {
	*settings
	prune sync.Once
}

// cacheFile is the stored format. Its modification time says when the server
// last confirmed it. The strings are JSON in the server's bytes, with each
// secret of the entry swapped for a mark. Version 1 has no Login.
type cacheFile struct {
	Version   int       `json:"version"`
	Login     string    `json:"login,omitempty"`
	Probed    time.Time `json:"probed"`
	Handshake string    `json:"greeting"`
	Tools     []string  `json:"tools"`
	Prompts   []string  `json:"prompts"`
	Checksum  uint32    `json:"checksum"`
}

func (f *cacheFile) content() string {
	return f.Handshake + "\n" + strings.Join(f.Tools, "\n") + "\n" + strings.Join(f.Prompts, "\n")
}

func (f *cacheFile) checksum() uint32 { return crc32.ChecksumIEEE([]byte(f.Login + f.content())) }

// belongsTo reports whether the listing may be served to id. One of version 1 was
// fetched with no login, or with one that has since been migrated.
func (f *cacheFile) belongsTo(id identity) bool {
	if f.Version == 1 {
		return id.login == "" || id.migrated
	}
	return f.Version == cacheVersion && f.Login == id.login
}

func readCacheFile(path string) (file cacheFile, ok bool) {
	data, err := os.ReadFile(path)
	if err != nil || jsonx.Unmarshal(data, &file) != nil {
		return cacheFile{}, false
	}
	return file, file.Checksum == file.checksum()
}

// wants leaves out in-memory servers, which start at once and change with the host's code.
func (c *cache) wants(s config.Server) bool {
	return c.cacheDir != "" && s.Transport != config.InMemory
}

// cacheKey is all that can change what a server lists, but for the login. Its
// JSON names the file, so a new member must be left out while it is empty.
type cacheKey struct {
	Name, Command, Cwd, URL, Protocol, Client, Namespace string
	Args                                                 []string
	Env, Headers                                         map[string]string
	OAuth                                                oauthInKey
	NoElicitation, Sampling, Roots                       bool
	HostHeaders                                          http.Header                `json:",omitempty"`
	Extensions                                           map[string]json.RawMessage `json:",omitempty"`
	User, Declared                                       string                     `json:",omitempty"`
	Sandbox                                              *config.Sandbox            `json:",omitempty"`
}

// oauthInKey is a config.OAuth under the names that stored keys have.
type oauthInKey struct {
	ClientID            string
	ClientSecret        string
	Scopes              []string
	CallbackPort        int
	RedirectURI         string            `json:",omitempty"`
	Issuer              string            `json:",omitempty"`
	Resource            string            `json:",omitempty"`
	NoResource          bool              `json:",omitempty"`
	AuthorizationParams map[string]string `json:",omitempty"`
	Grant               string            `json:",omitempty"`
	ClientMetadataURL   string            `json:",omitempty"`
	AssertionFile       string            `json:",omitempty"`
	IDPIssuer           string            `json:",omitempty"`
	IDPClientID         string            `json:",omitempty"`
	IDPClientSecret     string            `json:",omitempty"`
}

// key takes a prepared entry, its user, and the headers that the host adds to it.
func (c *cache) key(s config.Server, user string, hostHeaders http.Header) cacheKey {
	if s.URL == "" && c.onExec == nil {
		user = "" // a process has no login or cookie, so its entry says it all
	}
	s = c.withInherited(s)
	if s.Command != "" && s.Cwd == "" {
		s.Cwd, _ = os.Getwd()
	}
	return cacheKey{
		s.Name, s.Command, s.Cwd, s.URL, s.Protocol, c.info.Name, c.namespace,
		s.Args, s.Env, s.Headers, oauthInKey(s.OAuth), c.noElicit, c.onSample != nil, c.roots != nil, hostHeaders, c.extensions, user, "", s.Sandbox,
	}
}

func (key cacheKey) digest() string {
	encoded, _ := jsonx.Marshal(key) // the builder has checked the extensions, and the rest always encodes
	return fmt.Sprintf("%x", sha256.Sum256(encoded))
}

func (c *cache) path(digest string) string {
	return filepath.Join(c.cacheDir, "listing-"+digest+".json")
}

func (c *cache) load(s config.Server, id identity, listingOf func(mcp.InitializeResult, client.Listing) *listing) (cached *offer, fresh bool) {
	if !c.wants(s) {
		return nil, false
	}
	path := c.path(id.entry)
	info, err := os.Stat(path)
	if err != nil {
		return nil, false
	}
	file, ok := readCacheFile(path)
	if !ok || !file.belongsTo(id) {
		return nil, false
	}
	s = c.withInherited(s)
	_, unseal := redact.Sealer(bridge.Sensitive(s))
	open := func(sealed string) json.RawMessage { return json.RawMessage(unseal.Replace(sealed)) }
	var handshake mcp.InitializeResult
	if json.Unmarshal(open(file.Handshake), &handshake) != nil {
		return nil, false
	}
	return &offer{
		fetchedBy: id, ownerUnknown: file.Version == 1,
		listing: listingOf(handshake, client.Listing{Tools: convert(file.Tools, open), Prompts: convert(file.Prompts, open)}),
		probed:  file.Probed, legacy: !wire.IsModern(handshake.ProtocolVersion) && time.Since(file.Probed) < eraLife,
	}, time.Since(info.ModTime()).Abs() < cacheFresh
}

func (c *cache) store(s config.Server, o offer, masker *redact.Masker) {
	if !c.wants(s) || o.fetchedBy.entry == "" {
		return
	}
	path := c.path(o.fetchedBy.entry)
	s = c.withInherited(s)
	seal, _ := redact.Sealer(bridge.Sensitive(s))
	sealed := func(raw json.RawMessage) string { return strings.ToValidUTF8(seal.Replace(string(raw)), "\uFFFD") }
	handshake, err := jsonx.Marshal(&o.listing.handshake)
	file := cacheFile{
		Version: cacheVersion, Login: o.fetchedBy.login, Probed: o.probed, Handshake: sealed(handshake),
		Tools: convert(o.listing.raw.Tools, sealed), Prompts: convert(o.listing.raw.Prompts, sealed),
	}
	if masker.Finds(file.content()) {
		// No later run could put back a token or a header of the host.
		c.log.Info("the listing is not cached, because it repeats a secret", zap.String("server", s.Name))
		_ = os.Remove(path)
		return
	}
	file.Checksum = file.checksum()
	var data []byte
	if err == nil {
		data, err = jsonx.Marshal(&file)
	}
	if err == nil {
		err = atomicfile.Write(path, data)
	}
	if err != nil {
		c.log.Warn("the cache could not be written", zap.String("server", s.Name), zap.Error(err))
	}
	c.prune.Do(c.removeOld)
}

func (c *cache) remove(digest string) { _ = os.Remove(c.path(digest)) }

// forget deletes the listings that a login has fetched, whichever host wrote them.
func (c *cache) forget(key cacheKey, login string) {
	if c.cacheDir == "" {
		return
	}
	// A file of version 1 does not name its login. It is found by its entry, under
	// each set of capabilities that a host can declare.
	for set := range 8 {
		key.NoElicitation, key.Sampling, key.Roots = set&1 != 0, set&2 != 0, set&4 != 0
		c.remove(key.digest())
	}
	for _, path := range c.files("listing") {
		if file, _ := readCacheFile(path); login != "" && file.Login == login {
			_ = os.Remove(path)
		}
	}
}

func (c *cache) removeOld() {
	for _, path := range append(c.files("listing"), c.files("slow")...) {
		if info, err := os.Stat(path); err == nil && time.Since(info.ModTime()) > cacheLife {
			_ = os.Remove(path)
		}
	}
}

// files returns the paths of one kind of file. The folder may hold other things too.
func (c *cache) files(kind string) (paths []string) {
	pattern := kind + "-" + strings.Repeat("[0-9a-f]", 2*sha256.Size) + ".json"
	entries, _ := os.ReadDir(c.cacheDir)
	for _, entry := range entries {
		if ours, _ := filepath.Match(pattern, entry.Name()); ours {
			paths = append(paths, filepath.Join(c.cacheDir, entry.Name()))
		}
	}
	return paths
}

func convert[A, B any](list []A, f func(A) B) []B {
	converted := make([]B, len(list))
	for i, a := range list {
		converted[i] = f(a)
	}
	return converted
}
