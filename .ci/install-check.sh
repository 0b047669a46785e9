#!/bin/sh
# Does what a new user does, in an empty folder outside the checkout: depends on
# the last commit through a git URL, runs the README's first Go block as written,
# and runs the CLI from the archive that make dist left.
#
#   install-check.sh VERSION
set -eu

version=${1:?usage: install-check.sh VERSION}
module=github.com/mcpvisor/mcpvisor
root=$(cd "$(dirname "$0")/.." && pwd)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"

# expect PATTERN COMMAND... fails unless the command succeeds and prints a matching line.
expect() {
	pattern=$1
	shift
	echo "\$ $*"
	status=0
	"$@" >"$work/output" || status=$?
	cat "$work/output"
	if [ $status -ne 0 ] || ! grep -q "$pattern" "$work/output"; then
		echo "install-check: got status $status; want 0, and a line that matches: $pattern" >&2
		exit 1
	fi
}

mkdir hello
cd hello
cp "$root/examples/quickstart/mcp.json" .
awk '/^```go$/ { inside = 1; next } inside && /^```/ { exit } inside' "$root/README.md" >main.go

# A module cache of its own keeps this checkout out of the user's, which still
# supplies the dependencies.
GOPROXY=file://$(go env GOMODCACHE)/cache/download,$(go env GOPROXY)
export GOPROXY GOMODCACHE="$work/modules" GOFLAGS="-modcacherw -trimpath" GOWORK=off GOPRIVATE=$module
export GIT_ALLOW_PROTOCOL=file GIT_CONFIG_COUNT=1
export GIT_CONFIG_KEY_0="url.file://$root.insteadOf" GIT_CONFIG_VALUE_0="https://$module"

go mod init hello
go get "$module@$(git -C "$root" rev-parse HEAD)"
go mod tidy
CGO_ENABLED=0 go build -o ../snippet .
expect '^\[FILE\] mcp.json$' ../snippet

name=mcpvisor_${version}_$(go env GOHOSTOS)_$(go env GOHOSTARCH)
(cd "$root/dist" && shasum -a 256 -c checksums.txt)
tar -xzf "$root/dist/$name.tar.gz" -C "$work"
PATH=$work/$name:$PATH
export XDG_CACHE_HOME="$work/cache"
expect "$version" mcpvisor version
expect 'files.*connected' mcpvisor status -c mcp.json
expect '^module hello$' mcpvisor call -c mcp.json files__read_text_file path=go.mod
echo "install-check: ok"
