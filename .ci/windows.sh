#!/usr/bin/env bash
# Runs `go test` for Windows under Wine, with this script's arguments.
#
# Go's programs need Wine 10, which is newer than many systems have. So Wine gets a
# Debian 13 of its own in .cache/wine, and the tests run there by chroot. That needs root.
set -euo pipefail

node_version=22.22.2
script=$(realpath "$0")
project=$(dirname "$(dirname "$script")")
cache=$(realpath -m "$project/.cache/wine")
debian=$cache/debian

fail() {
	echo "test-windows: $*" >&2
	exit 1
}

# in_debian COMMAND... runs a command in the chroot, in the same folder and with none of the caller's variables.
in_debian() {
	env -i PATH=/usr/sbin:/usr/bin HOME=/tmp/home LANG=C.UTF-8 \
		WINEDEBUG=-all WINEDLLOVERRIDES='mscoree,mshtml,winemenubuilder.exe=' WINEPREFIX=/prefix \
		WINEPATH='Z:\node' MCPVISOR_NPM_DIR='Z:\npm' \
		unshare --root "$debian" --wd "$PWD" "$@"
}

install_debian() {
	[[ -e $cache/debian-installed ]] && return
	command -v debootstrap >/dev/null || fail "install debootstrap"
	local mirror=
	if command -v apt-get >/dev/null; then
		# shellcheck disable=SC2016 # apt fills the field in
		mirror=$(apt-get indextargets --format '$(REPO_URI)' 'Label: Debian' | sed -n 1p)
	fi
	echo "Installing Wine into $debian"
	rm -rf "$debian"
	# Without a mirror, debootstrap takes Debian's own.
	debootstrap --variant=minbase --include=wine,wine64 trixie "$debian" ${mirror:+"$mirror"} >"$cache/debootstrap.log" 2>&1 ||
		fail "debootstrap failed: $(tail -n 5 "$cache/debootstrap.log")"
	rm -f "$debian"/var/cache/apt/archives/*.deb
	touch "$cache/debian-installed"
}

install_node() {
	[[ -e $cache/node-$node_version/npx.cmd ]] && return
	command -v micromamba >/dev/null || fail "install micromamba, which fetches Node for Windows from conda-forge"
	micromamba create --yes --quiet --prefix "$cache/node-$node_version" --platform win-64 --no-deps \
		--override-channels --channel conda-forge "nodejs=$node_version"
}

# install_server installs a real server. Windows' own npm then writes its .cmd launcher.
install_server() {
	local name=@modelcontextprotocol/server-memory version
	version=$(node -p "require('$project/internal/testing/interop/npm/package.json').dependencies['$name']")
	[[ -e $cache/npm/installed-$version ]] && return
	npm install --prefix "$cache/npm" --no-bin-links --no-package-lock --ignore-scripts --no-audit --no-fund --loglevel error "$name@$version"
	# Under Wine, Node can write to a file but not to a Unix pipe.
	in_debian wine cmd /c npm rebuild --prefix 'Z:\npm' --ignore-scripts --offline </dev/null >"$cache/npm.log" 2>&1 ||
		fail "npm did not run under Wine: $(cat "$cache/npm.log")"
	touch "$cache/npm/installed-$version"
}

# share FOLDER PLACE shows a folder inside the chroot.
share() {
	mkdir -p "$debian$2"
	mount --bind "$1" "$debian$2"
}

run_tests() {
	mkdir -p "$cache/npm"
	# Two runs cannot share a Wine prefix, since each has its own Wine server.
	exec 9>"$cache/lock"
	flock 9
	install_debian
	install_node

	mount --rbind /dev "$debian/dev"
	mount -t proc proc "$debian/proc"
	mount -t tmpfs tmpfs "$debian/tmp"
	mkdir -p "$debian/tmp/home" "$debian/prefix" "$debian/build"
	mount -t tmpfs tmpfs "$debian/build"
	share "$project" "$project"
	share "$cache/node-$node_version" /node
	share "$cache/npm" /npm

	# The server and Wine's own services start here, or go test would wait for them to close a test's output.
	in_debian wineserver --persistent
	in_debian wineboot --init >"$cache/wineboot.log" 2>&1 || fail "Wine did not start: $(cat "$cache/wineboot.log")"
	mount -t tmpfs tmpfs "$debian/prefix/drive_c/users/root/AppData/Local/Temp"
	install_server

	local status=0
	GOOS=windows GOARCH=amd64 CGO_ENABLED=0 GOTMPDIR=$debian/build \
		go test -exec "'$script' --exec" -vet=off -count=1 "$@" || status=$?
	in_debian wineserver --kill # so that it saves the prefix's registry
	return $status
}

case ${1-} in
--exec)
	in_debian wine "${2#"$debian"}" "${@:3}"
	;;
--isolated)
	run_tests "${@:2}"
	;;
*)
	((EUID == 0)) || fail "run this as root, which debootstrap and chroot need"
	[[ $(uname -sm) == "Linux x86_64" ]] || fail "this needs Linux on x86-64"
	# Every mount and process ends with these namespaces, however the run ends.
	exec unshare --mount --pid --fork --kill-child --mount-proc "$script" --isolated "$@"
	;;
esac
