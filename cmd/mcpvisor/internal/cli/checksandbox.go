package cli

import "strings"

// entrySandbox is a [config.Sandbox] as check shows it.
type entrySandbox struct {
	Read      []string `json:"read,omitempty"`
	Write     []string `json:"write,omitempty"`
	Network   bool     `json:"network"`
	DenyRead  []string `json:"deny_read,omitempty"`
	DenyWrite []string `json:"deny_write,omitempty"`
}

func (b *entrySandbox) String() string {
	if b == nil {
		return ""
	}
	parts := []string{"no network"}
	if b.Network {
		parts = []string{"network"}
	}
	add := func(verb string, paths []string) {
		if len(paths) > 0 {
			parts = append(parts, verb+" "+strings.Join(paths, ", "))
		}
	}
	add("reads", b.Read)
	add("writes", b.Write)
	add("never reads", b.DenyRead)
	add("never writes", b.DenyWrite)
	return strings.Join(parts, "; ")
}
