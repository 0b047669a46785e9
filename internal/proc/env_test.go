package proc

import (
	"slices"
	"strings"
	"testing"
)

func TestSecretsStayHome(t *testing.T) {
	for _, name := range []string{
		"OPENAI_API_KEY", "npm_config__authToken", "npm_config_//registry.example/:_authToken", "NPM_TOKEN",
		"UV_PUBLISH_TOKEN", "UV_INDEX_CORP_PASSWORD", "DOCKER_AUTH_CONFIG", "CARGO_REGISTRY_TOKEN", "LC_TOKEN", "SSH_AUTH_SOCK",
	} {
		t.Setenv(name, "hunter2")
	}
	t.Setenv("UV_INDEX", "https://me:hunter2@a.example/simple corp=https://hunter2@b.example/@scope")
	want := []string{"UV_INDEX=https://a.example/simple corp=https://b.example/@scope"}
	for _, entry := range []string{
		"npm_config_cache=/cache", "NODE_EXTRA_CA_CERTS=/ca.pem", "LC_ALL=C",
		"HTTPS_PROXY=http://me:pw@proxy.example", "DOCKER_HOST=ssh://me@docker.example",
	} {
		name, value, _ := strings.Cut(entry, "=")
		t.Setenv(name, value)
		want = append(want, entry)
	}
	env := runReport(t, child("report")).Env
	for _, entry := range env {
		if strings.Contains(entry, "hunter2") {
			t.Errorf("leaked %s", entry)
		}
	}
	for _, entry := range want {
		if !slices.Contains(env, entry) {
			t.Errorf("missing %s", entry)
		}
	}
}

func TestEnvironment(t *testing.T) {
	t.Setenv("HOME", "real")
	t.Setenv("TOKEN", "real")
	t.Setenv("PWD", "real")
	t.Setenv("GOPROXY", "https://me:pw@go.example")
	double := func(name string) (string, bool) {
		return "double", name == "no_proxy" || name == "ONLY_THERE"
	}
	for title, c := range map[string]struct {
		spec       Spec
		name, want string
	}{
		"config wins":        {Spec{Env: map[string]string{"HOME": "own"}, Inherit: []string{"*"}}, "HOME", "own"},
		"by name":            {Spec{Inherit: []string{"TOKEN"}}, "TOKEN", "real"},
		"all":                {Spec{Inherit: []string{"*"}}, "TOKEN", "real"},
		"login removed":      {Spec{}, "GOPROXY", "https://go.example"},
		"login asked for":    {Spec{Inherit: []string{"GOPROXY"}}, "GOPROXY", "https://me:pw@go.example"},
		"no stale PWD":       {Spec{Inherit: []string{"*"}, Dir: "elsewhere"}, "PWD", ""},
		"lookup hides":       {Spec{Lookup: double, Inherit: []string{"*"}}, "HOME", ""},
		"lookup, safe name":  {Spec{Lookup: double}, "no_proxy", "double"},
		"lookup, other name": {Spec{Lookup: double, Inherit: []string{"*", "ONLY_THERE"}}, "ONLY_THERE", "double"},
	} {
		env, err := environment(c.spec)
		if got, _ := env.get(c.name); got != c.want || err != nil {
			t.Errorf("%s: %s = %q, %v; want %q", title, c.name, got, err, c.want)
		}
	}
}
