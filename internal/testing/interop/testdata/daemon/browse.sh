#!/bin/sh
# Drives Playwright's server, "browser", one command at a time. $SITE serves the pages.
# What each step printed is left in the working folder.
set -eu

mcpvisor up
mcpvisor call browser__browser_navigate url="$SITE/first"
mcpvisor call browser__browser_snapshot >first.txt

link=$(sed -n 's/.*link "Onward".*\[ref=\([a-z0-9]*\)\].*/\1/p' first.txt)
mcpvisor call browser__browser_click target="$link"
mcpvisor call browser__browser_snapshot >clicked.txt

mcpvisor call --session other browser__browser_snapshot >other-blank.txt
mcpvisor call --session other browser__browser_navigate url="$SITE/elsewhere"
mcpvisor call --session other browser__browser_snapshot >other.txt

mcpvisor call browser__browser_snapshot >last.txt
