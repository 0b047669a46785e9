package sandbox

import (
	"path/filepath"
	"strings"
	"sync"
)

// systemFiles hold programs, libraries and public settings. /etc is not given
// whole, because a server that runs as root owns the keys and passwords there.
// /proc is, because a child's own folder there does not exist before the fork.
// Landlock still keeps it from the environment, memory and open files of others.
const systemFiles = `
	/bin /sbin /lib /lib32 /lib64 /nix/store /gnu/store
	/usr/bin /usr/sbin /usr/lib /usr/lib32 /usr/lib64 /usr/libexec /usr/share /usr/include
	/usr/local/bin /usr/local/sbin /usr/local/lib /usr/local/lib64 /usr/local/libexec /usr/local/share /usr/local/include
	/proc /sys/devices/system/cpu /sys/devices/system/node /sys/fs/cgroup /sys/kernel/mm/transparent_hugepage
	/dev/random /dev/urandom
	/etc/ld.so.* /etc/ld-musl-* /etc/passwd /etc/group /etc/nsswitch.conf /etc/hostname
	/etc/hosts /etc/host.conf /etc/resolv.conf /etc/gai.conf /etc/services /etc/protocols
	/etc/localtime /etc/timezone /etc/locale.alias /etc/*-release /etc/debian_version /etc/mime.types /etc/magic
	/etc/fonts /etc/terminfo /etc/gitconfig /etc/python3* /etc/java* /etc/perl
	/etc/ssl/certs /etc/ssl/cert.pem /etc/ssl/openssl.cnf /etc/ca-certificates /etc/crypto-policies
	/etc/pki/ca-trust /etc/pki/tls/certs /etc/pki/tls/openssl.cnf /var/lib/ca-certificates`

var sinks = []string{"/dev/null", "/dev/zero", "/dev/full"}

// systemPaths expands the patterns once, since that reads all of /etc for each.
var systemPaths = sync.OnceValue(func() (paths []string) {
	for pattern := range strings.FieldsSeq(systemFiles) {
		if !strings.Contains(pattern, "*") {
			paths = append(paths, pattern)
			continue
		}
		matches, _ := filepath.Glob(pattern)
		paths = append(paths, matches...)
	}
	return paths
})

// systemGrants follows links anew for each start: that of resolv.conf changes with the network.
func systemGrants() (grants []grant) {
	for _, path := range systemPaths() {
		if target, err := filepath.EvalSymlinks(path); err == nil {
			grants = append(grants, grant{path: target})
		}
	}
	for _, path := range sinks {
		if exists(path) {
			grants = append(grants, grant{path, true})
		}
	}
	return grants
}
