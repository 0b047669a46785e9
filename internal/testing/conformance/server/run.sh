#!/bin/sh
# Runs the official MCP conformance suite on `mcpvisor serve`, installing it into .cache/ first.
#
#   run.sh [PATTERN]
#
# PATTERN is a regular expression that selects scenarios by "REVISION NAME".
#
# Behind the gateway, unprefixed, is the suite's fixture as go-sdk ships it. It
# speaks the revision under test, since some of its tools exist in one era only.
# That has no tasks, so their scenarios get the fixture in tasks/.
set -eu

root=$(cd "$(dirname "$0")/../../../.." && pwd)
. "$root/internal/testing/conformance/install.sh"

cd "$root"
go build -o "$cache/mcpvisor" ./cmd/mcpvisor
go build -o "$cache/fixture" github.com/modelcontextprotocol/go-sdk/conformance/everything-server
go build -o "$cache/tasks-fixture" ./internal/testing/conformance/server/tasks
cd "$cache"

gateways=
trap '[ -z "$gateways" ] || kill $gateways; wait' EXIT
trap 'exit 130' INT TERM

# serve REVISION FIXTURE starts a gateway on a free port of loopback, and sets $url.
serve() {
	log=gateway-$1-$2.log
	: >"$log"
	HOME=$cache/home XDG_CACHE_HOME= XDG_CONFIG_HOME= FIXTURE=$cache/$2 REVISION=$1 \
		./mcpvisor serve --config "$root/internal/testing/conformance/server/mcp.json" --http :0 2>"$log" &
	until url=$(grep -o 'http://[^"]*/mcp' "$log"); do
		kill -0 $! 2>/dev/null || { cat "$log" >&2 && exit 1; }
		sleep 0.1
	done
	gateways="$gateways $!"
}

serve 2025-11-25 fixture
legacy=$url
serve 2026-07-28 fixture
modern=$url
serve 2026-07-28 tasks-fixture
node "$root/internal/testing/conformance/score.mjs" "$suite" server "${1:-}" "$legacy" "$modern" "$url"
