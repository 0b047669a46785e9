#!/bin/sh
# Runs the official MCP conformance suite on the client, installing it into .cache/ first.
#
#   run.sh [PATTERN]
#
# PATTERN is a regular expression that selects scenarios by "REVISION NAME".
set -eu

root=$(cd "$(dirname "$0")/../../.." && pwd)
. "$root/internal/testing/conformance/install.sh"

(cd "$root" && go build -o "$cache/client" ./internal/testing/conformance/client)
# The suite splits its command at spaces, which a relative path is free of.
cd "$cache"
exec node "$root/internal/testing/conformance/score.mjs" "$suite" client "${1:-}" ./client
