#!/bin/sh
# Does what a new user does, in an empty folder outside the checkout: depends on
# the last commit through a git URL, runs the README's first Go block as written,
# copies the examples into modules of their own, and runs the CLI from the
# archive that make dist left.
#
#   install-check.sh VERSION
set -eu

version=${1:?usage: install-check.sh VERSION}
module=github.com/mcpvisor/mcpvisor
root=$(cd "$(dirname "$0")/.." && pwd)
commit=$(git -C "$root" rev-parse HEAD)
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

# new_module NAME makes a module that depends on the last commit, and goes there.
new_module() {
	mkdir "$work/$1"
	cd "$work/$1"
	go mod init "$1"
	go get "$module@$commit"
}

# A module cache of its own keeps this checkout out of the user's, which still
# supplies the dependencies.
GOPROXY=file://$(go env GOMODCACHE)/cache/download,$(go env GOPROXY)
export GOPROXY GOMODCACHE="$work/modules" GOFLAGS="-modcacherw -trimpath" GOWORK=off GOPRIVATE=$module
export GIT_ALLOW_PROTOCOL=file GIT_CONFIG_COUNT=1
export GIT_CONFIG_KEY_0="url.file://$root.insteadOf" GIT_CONFIG_VALUE_0="https://$module"

new_module hello
cp "$root/examples/quickstart/mcp.json" .
awk '/^```go$/ { inside = 1; next } inside && /^```/ { exit } inside' "$root/README.md" >main.go
go mod tidy
CGO_ENABLED=0 go build -o ../snippet .
expect '^\[FILE\] mcp.json$' ../snippet

# The example's own go.mod points at the checkout, so only the SDK's version is taken from it.
new_module anthropic
cp "$root"/examples/anthropic/*.go "$root/examples/anthropic/mcp.json" .
go get "$(awk '$1 ~ /anthropic-sdk-go/ { print $1 "@" $2 }' "$root/examples/anthropic/go.mod")"
go mod tidy
expect '^--- PASS: TestTheToolRunnerDrivesTheServers' go test -count=1 -v . -npm

for example in chat webchat; do
	new_module "$example"
	cp -R "$root/examples/$example/." .
	find . -name '*_test.go' -delete
	go mod tidy
	CGO_ENABLED=0 go build -o /dev/null ./...
done

cd "$work/hello"
name=mcpvisor_${version}_$(go env GOHOSTOS)_$(go env GOHOSTARCH)
(cd "$root/dist" && shasum -a 256 -c checksums.txt)
tar -xzf "$root/dist/$name.tar.gz" -C "$work"
PATH=$work/$name:$PATH
export XDG_CACHE_HOME="$work/cache"
expect "$version" mcpvisor version
expect 'files.*connected' mcpvisor status -c mcp.json
expect '^module hello$' mcpvisor call -c mcp.json files__read_text_file path=go.mod
echo "install-check: ok"
