#!/bin/sh
# Runs the official MCP conformance suite, installing it into .cache/ first.
#
#   run.sh [client] [PATTERN]
#
# PATTERN is a regular expression that selects scenarios by "REVISION NAME".
set -eu

suite_version=0.2.0-alpha.12
here=$(cd "$(dirname "$0")" && pwd)
root=$(cd "$here/../.." && pwd)
cache=$root/.cache/conformance
suite=$cache/suite-$suite_version

node_is_new() {
	node -e 'process.exit(parseInt(process.versions.node) >= 22 ? 0 : 1)' 2>/dev/null && command -v npm >/dev/null
}

need_node() {
	node_is_new && return
	PATH=$cache/node/bin:$PATH
	node_is_new && return
	if ! command -v micromamba >/dev/null; then
		echo "The conformance suite needs Node 22 or newer, with npm. Put it on PATH," >&2
		echo "or install micromamba, and this script will fetch Node from conda-forge." >&2
		exit 2
	fi
	echo "Installing Node 22 into $cache/node"
	rm -rf "$cache/node"
	micromamba create --yes --quiet --prefix "$cache/node" --override-channels --channel conda-forge nodejs=22
	hash -r
}

need_suite() {
	[ -f "$suite/installed" ] && return
	echo "Installing the conformance suite $suite_version into $suite"
	mkdir -p "$suite"
	npm install --prefix "$suite" --no-save --no-package-lock --ignore-scripts --no-audit --no-fund --loglevel error \
		"@modelcontextprotocol/conformance@$suite_version"
	touch "$suite/installed"
}

# A mode builds what is to be tested, and has score.mjs run that leg of the suite.
mode=${1:-client}
case $mode in
client) ;;
*)
	echo "usage: $0 [client] [PATTERN]" >&2
	exit 2
	;;
esac

need_node
need_suite
(cd "$root" && go build -o "$cache/$mode" "./internal/conformance/$mode")
# The suite splits its command at spaces, which a relative path is free of.
cd "$cache"
exec node "$here/score.mjs" "$suite" "$mode" "${2:-}" --command "./$mode"
