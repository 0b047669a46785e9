package proc

import (
	"fmt"
	"maps"
	"os"
	"runtime"
	"slices"
	"strings"

	"github.com/mcpvisor/mcpvisor/internal/lazy"
)

// safeNames are the host's variables that every child gets, in any letter case.
// They are listed one by one because families such as NPM_CONFIG_, UV_ and
// DOCKER_ also hold tokens.
var safeNames = setOf(
	// User, shell, terminal, time zone, temporary files.
	`PATH HOME USER LOGNAME SHELL TERM COLORTERM TERMINFO NO_COLOR TZ TZDIR TMPDIR TMP TEMP`,
	// Locale.
	`LANG LANGUAGE LOCALE_ARCHIVE LC_ALL LC_ADDRESS LC_COLLATE LC_CTYPE LC_IDENTIFICATION LC_MEASUREMENT
	LC_MESSAGES LC_MONETARY LC_NAME LC_NUMERIC LC_PAPER LC_TELEPHONE LC_TIME __CF_USER_TEXT_ENCODING`,
	// XDG and display.
	`XDG_BIN_HOME XDG_CACHE_HOME XDG_CONFIG_DIRS XDG_CONFIG_HOME XDG_CURRENT_DESKTOP XDG_DATA_DIRS XDG_DATA_HOME
	XDG_RUNTIME_DIR XDG_SESSION_TYPE XDG_STATE_HOME DISPLAY WAYLAND_DISPLAY XAUTHORITY DBUS_SESSION_BUS_ADDRESS`,
	// Proxies.
	`HTTP_PROXY HTTPS_PROXY ALL_PROXY FTP_PROXY NO_PROXY NODE_USE_ENV_PROXY
	NPM_CONFIG_PROXY NPM_CONFIG_HTTPS_PROXY NPM_CONFIG_NOPROXY`,
	// Certificate authorities.
	`SSL_CERT_FILE SSL_CERT_DIR NIX_SSL_CERT_FILE NODE_EXTRA_CA_CERTS NODE_USE_SYSTEM_CA REQUESTS_CA_BUNDLE
	CURL_CA_BUNDLE GIT_SSL_CAINFO AWS_CA_BUNDLE CARGO_HTTP_CAINFO DENO_CERT DENO_TLS_CA_STORE PIP_CERT
	NPM_CONFIG_CAFILE UV_NATIVE_TLS`,
	// Containers.
	`DOCKER_HOST DOCKER_CONTEXT DOCKER_CONFIG DOCKER_CERT_PATH DOCKER_TLS DOCKER_TLS_VERIFY DOCKER_API_VERSION
	CONTAINER_HOST`,
	// JavaScript.
	`NODE_PATH NVM_DIR NVM_BIN NVM_HOME NVM_SYMLINK FNM_DIR VOLTA_HOME PNPM_HOME COREPACK_HOME COREPACK_NPM_REGISTRY
	BUN_INSTALL DENO_DIR DENO_INSTALL YARN_CACHE_FOLDER YARN_REGISTRY YARN_NPM_REGISTRY_SERVER NPM_CONFIG_REGISTRY
	NPM_CONFIG_CACHE NPM_CONFIG_PREFIX NPM_CONFIG_USERCONFIG NPM_CONFIG_GLOBALCONFIG PLAYWRIGHT_BROWSERS_PATH
	PUPPETEER_CACHE_DIR PUPPETEER_EXECUTABLE_PATH`,
	// Python.
	`PYTHONPATH PYTHONHOME PYTHONUSERBASE PYTHONUTF8 PYTHONIOENCODING VIRTUAL_ENV PYENV_ROOT PYENV_VERSION
	CONDA_PREFIX CONDA_EXE MAMBA_ROOT_PREFIX PIPX_HOME PIPX_BIN_DIR PIP_INDEX_URL PIP_EXTRA_INDEX_URL PIP_CACHE_DIR
	PIP_CONFIG_FILE UV_CACHE_DIR UV_CONFIG_FILE UV_DEFAULT_INDEX UV_INDEX UV_INDEX_URL UV_EXTRA_INDEX_URL UV_PYTHON
	UV_PYTHON_INSTALL_DIR UV_TOOL_DIR UV_TOOL_BIN_DIR`,
	// Other toolchains and version managers.
	`GOROOT GOPATH GOBIN GOCACHE GOMODCACHE GOENV GOTOOLCHAIN GOPROXY GOPRIVATE GONOPROXY GOSUMDB GONOSUMDB
	CARGO_HOME RUSTUP_HOME RUSTUP_TOOLCHAIN JAVA_HOME MAVEN_HOME GRADLE_USER_HOME DOTNET_ROOT NUGET_PACKAGES
	GEM_HOME GEM_PATH RBENV_ROOT ASDF_DIR ASDF_DATA_DIR MISE_DATA_DIR MISE_CONFIG_DIR HOMEBREW_PREFIX
	DEVELOPER_DIR SDKROOT LD_LIBRARY_PATH`,
	// Windows.
	`ALLUSERSPROFILE APPDATA LOCALAPPDATA COMMONPROGRAMFILES COMMONPROGRAMFILES(X86) COMMONPROGRAMW6432 COMPUTERNAME
	COMSPEC HOMEDRIVE HOMEPATH NUMBER_OF_PROCESSORS OS PATHEXT PROCESSOR_ARCHITECTURE PROGRAMDATA PROGRAMFILES
	PROGRAMFILES(X86) PROGRAMW6432 PSMODULEPATH PUBLIC SYSTEMDRIVE SYSTEMROOT USERDOMAIN USERNAME USERPROFILE WINDIR`,
)

// urlLogin matches the credentials that a registry's address may carry.
var urlLogin = lazy.Regexp(`(?i)(https?://)[^/\s]*@`)

func setOf(groups ...string) map[string]bool {
	set := map[string]bool{}
	for name := range strings.FieldsSeq(strings.Join(groups, " ")) {
		set[name] = true
	}
	return set
}

// variables maps a name, folded where the system ignores case, to "name=value".
type variables map[string]string

func variableKey(name string) string {
	if runtime.GOOS == "windows" {
		return strings.ToUpper(name)
	}
	return name
}

func (v variables) set(name, value string) { v[variableKey(name)] = name + "=" + value }

func (v variables) get(name string) (string, bool) {
	_, value, ok := strings.Cut(v[variableKey(name)], "=")
	return value, ok
}

func (v variables) list() []string {
	list := make([]string, 0, len(v))
	for _, key := range slices.Sorted(maps.Keys(v)) {
		list = append(list, v[key])
	}
	return list
}

// LookupIn returns a function like os.LookupEnv for variables in the form of os.Environ.
func LookupIn(environ []string) func(string) (string, bool) {
	env := variables{}
	for _, variable := range environ {
		if name, value, _ := strings.Cut(variable, "="); name != "" {
			env.set(name, value)
		}
	}
	return env.get
}

// InheritedButForTerminal returns what the child gets of the host's environment, sorted, in the form of
// os.Environ. It leaves out the variables that only tell of the terminal, so sessions for which it is equal can share a child.
func InheritedButForTerminal(spec Spec) []string {
	return slices.DeleteFunc(inherited(spec).list(), isOfTheTerminal)
}

func inherited(spec Spec) variables {
	lookup, names := os.LookupEnv, namesIn(os.Environ())
	if spec.Environ != nil {
		lookup, names = LookupIn(spec.Environ), namesIn(spec.Environ)
	} else if spec.Lookup != nil {
		lookup, names = spec.Lookup, append(safeSpellings(), names...)
	}
	env := variables{}
	for _, name := range names {
		upper := strings.ToUpper(name)
		if !safeNames[upper] {
			continue
		}
		if value, ok := lookup(name); ok {
			// A proxy is useless without its login. A registry's stays home.
			if !strings.HasSuffix(upper, "_PROXY") && strings.Contains(value, "@") {
				value = urlLogin().ReplaceAllString(value, "$1")
			}
			env.set(name, value)
		}
	}
	if spec.Sandbox != nil {
		// It is shut off from the display, and with these its detached helpers would be spared as the user's programs.
		delete(env, "DISPLAY")
		delete(env, "WAYLAND_DISPLAY")
	}
	inherit := spec.Inherit
	if slices.Contains(inherit, "*") {
		inherit = slices.Concat(names, inherit)
	}
	for _, name := range inherit {
		if value, ok := lookup(name); ok && name != "*" {
			env.set(name, value)
		}
	}
	delete(env, markVariable) // each tree gets its own
	return env
}

// environment returns all that the child gets.
func environment(spec Spec) (variables, error) {
	env := inherited(spec)
	if spec.Dir != "" {
		delete(env, "PWD")
	}
	for _, name := range slices.Sorted(maps.Keys(spec.Env)) {
		// What follows an "=" in a name is a value, and is not to be printed.
		if shown, _, found := strings.Cut(name, "="); found || name == "" || hasNUL(name+spec.Env[name]) {
			return nil, fmt.Errorf(`environment variable %q: the name is empty or contains "=", or there is a NUL byte`, shown)
		}
		env.set(name, spec.Env[name])
	}
	return env, nil
}

// safeSpellings are the safe names in their two usual spellings, for a lookup that cannot list its own.
func safeSpellings() (names []string) {
	for name := range safeNames {
		names = append(names, strings.ToLower(name), name)
	}
	return names
}

func namesIn(environ []string) (names []string) {
	for _, variable := range environ {
		if name, _, _ := strings.Cut(variable, "="); name != "" {
			names = append(names, name)
		}
	}
	return names
}

// isOfTheTerminal reports whether a "name=value" only tells which terminal or shell its process was started from.
func isOfTheTerminal(variable string) bool {
	const beginnings = `TERM= TERM_ TERMINFO COLORTERM= COLORFGBG= NO_COLOR= COLUMNS= LINES= SHLVL= _= PWD= OLDPWD= SSH_TTY= GPG_TTY=
		TMUX STY= WINDOW= WINDOWID= ZELLIJ ITERM_ KITTY_ WT_ VTE_ GNOME_TERMINAL_ KONSOLE_ ALACRITTY_ WEZTERM_ GHOSTTY_`
	return slices.ContainsFunc(strings.Fields(beginnings), func(start string) bool { return strings.HasPrefix(variable, start) })
}
