// Package soak holds the endurance test, which docs/soak.md describes. It needs
// Linux and the build tag "soak".
package soak
