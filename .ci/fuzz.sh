#!/bin/sh
# Runs every fuzz target in the folders, since go test takes only one at a time.
#
#   fuzz.sh TIME FOLDER...
set -eu

time=$1
shift
: "${1:?no folder has a fuzz target}"

for folder; do
	listing=$(go -C "$folder" test -list '^Fuzz')
	for target in $(echo "$listing" | grep '^Fuzz'); do
		echo "fuzz $folder $target"
		go -C "$folder" test -run '^$' -fuzz "^$target\$" -fuzztime "$time" -fuzzminimizetime 200x
	done
done
