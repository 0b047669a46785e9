package supervisor

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"hash/crc32"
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
	"github.com/mcpvisor/mcpvisor/internal/jsonx"
	"github.com/mcpvisor/mcpvisor/internal/redact"
	"github.com/mcpvisor/mcpvisor/transport"
)

const (
	cacheVersion = 1
	// cacheFresh is how long an entry spares a lazy server its start.
	cacheFresh = 24 * time.Hour
	// eraLife is how long the probe is skipped, since a server may learn the modern era.
	eraLife = 7 * cacheFresh
	// cacheLife is how long the entry of a server that is no longer run is kept.
	cacheLife = 30 * cacheFresh
)

// cache keeps listings on disk, a file for each server. Any fault is a miss.
type cache struct {
	*settings
	prune sync.Once
}

// cacheFile is the stored format. Its modification time says when the server
// last confirmed it. The strings are JSON in the server's bytes, with each
// secret of the entry swapped for a mark.
type cacheFile struct {
	Version  int       `json:"version"`
	Probed   time.Time `json:"probed"`
	Greeting string    `json:"greeting"`
	Tools    []string  `json:"tools"`
	Prompts  []string  `json:"prompts"`
	Checksum uint32    `json:"checksum"`
}

func (f *cacheFile) content() string {
	return f.Greeting + "\n" + strings.Join(f.Tools, "\n") + "\n" + strings.Join(f.Prompts, "\n")
}

func (f *cacheFile) checksum() uint32 { return crc32.ChecksumIEEE([]byte(f.content())) }

// wants leaves out in-memory servers, which start at once and change with the host's code.
func (c *cache) wants(s config.Server) bool {
	return c.cacheDir != "" && s.Transport != config.InMemory
}

// path hashes all that can change what a server lists.
func (c *cache) path(s config.Server) string {
	if s.Command != "" && s.Cwd == "" {
		s.Cwd, _ = os.Getwd()
	}
	key, _ := jsonx.Marshal(struct { // strings and booleans always encode
		Name, Command, Cwd, URL, Protocol, Client, Namespace string
		Args                                                 []string
		Env, Headers                                         map[string]string
		OAuth                                                config.OAuth
		NoElicitation, Sampling, Roots                       bool
	}{
		s.Name, s.Command, s.Cwd, s.URL, s.Protocol, c.info.Name, c.namespace,
		s.Args, s.Env, s.Headers, s.OAuth, c.noElicit, c.onSample != nil, c.roots != nil,
	})
	return filepath.Join(c.cacheDir, fmt.Sprintf("listing-%x.json", sha256.Sum256(key)))
}

func (c *cache) load(s config.Server) (k *knowledge, fresh bool) {
	if !c.wants(s) {
		return nil, false
	}
	s = c.withInherited(s)
	path := c.path(s)
	info, err := os.Stat(path)
	if err != nil {
		return nil, false
	}
	var file cacheFile
	data, err := os.ReadFile(path)
	if err != nil || jsonx.Unmarshal(data, &file) != nil || file.Version != cacheVersion || file.Checksum != file.checksum() {
		return nil, false
	}
	_, unseal := redact.Sealer(s)
	open := func(sealed string) json.RawMessage { return json.RawMessage(unseal.Replace(sealed)) }
	var greeting mcp.InitializeResult
	if json.Unmarshal(open(file.Greeting), &greeting) != nil {
		return nil, false
	}
	return &knowledge{
		greeting: greeting, listing: client.Listing{Tools: convert(file.Tools, open), Prompts: convert(file.Prompts, open)},
		probed: file.Probed, legacy: greeting.ProtocolVersion < transport.Modern && time.Since(file.Probed) < eraLife,
	}, time.Since(info.ModTime()).Abs() < cacheFresh
}

func (c *cache) store(s config.Server, k knowledge, masker *redact.Masker) {
	if !c.wants(s) {
		return
	}
	s = c.withInherited(s)
	seal, _ := redact.Sealer(s)
	shut := func(raw json.RawMessage) string { return strings.ToValidUTF8(seal.Replace(string(raw)), "\uFFFD") }
	greeting, err := jsonx.Marshal(&k.greeting)
	file := cacheFile{
		Version: cacheVersion, Probed: k.probed, Greeting: shut(greeting),
		Tools: convert(k.listing.Tools, shut), Prompts: convert(k.listing.Prompts, shut),
	}
	if masker.Finds(file.content()) {
		// No later run could put back a token or a prepared secret.
		c.log.Info("the listing is not cached, because it repeats a secret", zap.String("server", s.Name))
		_ = os.Remove(c.path(s))
		return
	}
	file.Checksum = file.checksum()
	var data []byte
	if err == nil {
		data, err = jsonx.Marshal(&file)
	}
	if err == nil {
		err = atomicfile.Write(c.path(s), data)
	}
	if err != nil {
		c.log.Warn("the cache could not be written", zap.String("server", s.Name), zap.Error(err))
	}
	c.prune.Do(c.removeOld)
}

func (c *cache) removeOld() {
	files, _ := os.ReadDir(c.cacheDir)
	for _, file := range files {
		ours, _ := filepath.Match("listing-"+strings.Repeat("[0-9a-f]", 2*sha256.Size)+".json", file.Name())
		if info, err := file.Info(); ours && err == nil && time.Since(info.ModTime()) > cacheLife {
			_ = os.Remove(filepath.Join(c.cacheDir, file.Name()))
		}
	}
}

func convert[A, B any](list []A, f func(A) B) []B {
	converted := make([]B, len(list))
	for i, a := range list {
		converted[i] = f(a)
	}
	return converted
}
