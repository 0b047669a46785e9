# Sourced by the run scripts, with $root set to the checkout. Installs the suite,
# and Node if need be, into .cache/, and sets $cache and $suite.

suite_version=0.2.0-alpha.12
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

need_node
need_suite
