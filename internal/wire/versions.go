package wire

import "slices"

const (
	// Modern is the first protocol version without a handshake or sessions.
	Modern = "2026-07-28"
	// LastLegacy is the newest version that begins with initialize.
	LastLegacy = "2025-11-25"
	// First is the oldest published version.
	First = "2024-11-05"
	// draft came before First and differs in nothing that we use. Some servers
	// still answer with it, and the TypeScript SDK takes it.
	draft = "2024-10-07"
)

// versions is the one list of what we speak, newest first. It is not go-sdk's
// list: a host's go.mod can bring a go-sdk that knows versions which we do not.
var versions = []string{Modern, LastLegacy, "2025-06-18", "2025-03-26", First}

// Versions returns the protocol versions that we offer, newest first.
func Versions() []string { return slices.Clone(versions) }

// Offers reports whether version is one of [Versions].
func Offers(version string) bool { return slices.Contains(versions, version) }

// Accepts reports whether we can talk to a server that insists on version.
func Accepts(version string) bool { return Offers(version) || version == draft }

// IsModern reports whether a version, known or not, belongs to the modern era.
// Versions are dates, so they sort as text.
func IsModern(version string) bool { return version >= Modern }

// Newest returns the newest of a server's versions that we accept, or "".
func Newest(theirs []string) string {
	newest := ""
	for _, version := range theirs {
		if Accepts(version) {
			newest = max(newest, version)
		}
	}
	return newest
}
