#!/bin/sh
# Packs the CLI for each system into dist/, with the archives' SHA-256 sums.
#
#   dist.sh VERSION
set -eu

version=${1:?usage: dist.sh VERSION}
cd "$(dirname "$0")/.."
rm -rf dist
mkdir dist
cd dist

for os in linux darwin windows; do
	for arch in amd64 arm64; do
		name=mcpvisor_${version}_${os}_$arch
		echo "dist/$name"
		CGO_ENABLED=0 GOOS=$os GOARCH=$arch go build -trimpath -o "$name/" \
			-ldflags "-s -w -X github.com/mcpvisor/mcpvisor/internal/version.release=$version" ../cmd/mcpvisor
		find .. -maxdepth 1 -name "*.md" -exec cp {} "$name" \;
		case $os in
		windows) zip -qr "$name.zip" "$name" ;;
		*) tar -czf "$name.tar.gz" "$name" ;;
		esac
		rm -r "$name"
	done
done
shasum -a 256 mcpvisor_* >checksums.txt
