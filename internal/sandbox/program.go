package sandbox

import (
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

var (
	// toolchains are where version managers keep interpreters, below the home folder.
	toolchains = []string{
		".pyenv", ".nvm/versions", ".asdf", ".volta", ".rbenv",
		".local/share/fnm", ".local/share/mise", ".local/share/uv/python",
	}
	// packageRunners look for their package in the working folder first.
	packageRunners = []string{"npx", "npm", "pnpm", "yarn", "bunx"}
	scriptTypes    = []string{".js", ".mjs", ".cjs", ".ts", ".mts", ".py", ".pyz", ".rb", ".sh", ".jar"}
	// certificateVariables name public files without which TLS fails behind a company's proxy.
	certificateVariables = []string{"SSL_CERT_FILE", "SSL_CERT_DIR", "NODE_EXTRA_CA_CERTS", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "PIP_CERT"}
)

// finder collects the files that a program is made of.
type finder struct {
	program  Program
	places   places
	writable []string
	found    []string
}

// programFiles returns the program, its script and interpreter, and the packages that they are installed with.
func programFiles(program Program, places places, writable []string) []string {
	f := finder{program: program, places: places, writable: writable}
	f.addExecutable(program.Path, 0)
	isScript := func(arg string) bool { return slices.Contains(scriptTypes, filepath.Ext(arg)) }
	if i := slices.IndexFunc(program.Args, isScript); i >= 0 {
		f.addScript(absolute(program.Dir, program.Args[i]))
	}
	switch name := filepath.Base(program.Path); {
	case slices.Contains(packageRunners, name):
		f.addNodePackages(program.Dir)
	case name == "uvx":
		f.add(filepath.Join(filepath.Dir(realPath(program.Path)), "uv"))
	}
	for _, name := range certificateVariables {
		if path, _ := program.Lookup(name); filepath.IsAbs(path) {
			f.add(path)
		}
	}
	return f.found
}

// add grants where a path leads, and returns that. It returns "" for what is missing or is not to be granted.
func (f *finder) add(path string) string {
	target, links := follow(path)
	if !exists(target) || f.places.tooWide(target) {
		return ""
	}
	// A link that the child can change may lead anywhere, so it only counts if it leads to a toolchain.
	if slices.ContainsFunc(links, f.isWritable) {
		f.addToolchain(target)
		return ""
	}
	if !anyHolds(f.found, target) {
		f.found = append(f.found, target)
	}
	return target
}

func (f *finder) isWritable(path string) bool { return anyHolds(f.writable, path) }

func (f *finder) addToolchain(path string) {
	for _, home := range f.places.homes {
		for _, name := range toolchains {
			if folder := filepath.Join(home, name); holds(folder, path) {
				f.found = append(f.found, folder)
			}
		}
	}
}

func (f *finder) addExecutable(path string, depth int) {
	const maxInterpreters = 4 // as in the kernel
	// Before the link is followed, since a virtual environment's python is a link out of it.
	if prefix := filepath.Dir(filepath.Dir(path)); exists(filepath.Join(prefix, "pyvenv.cfg")) {
		f.add(prefix)
	}
	file := f.addScript(path)
	if file == "" {
		return
	}
	f.addToolchain(file)
	if filepath.Base(filepath.Dir(file)) == "bin" {
		f.addInstallation(filepath.Dir(filepath.Dir(file)))
	}

	interpreter, onPath := f.interpreterOf(file)
	switch {
	case interpreter == "" || depth == maxInterpreters:
	case f.isWritable(file) && !onPath:
		f.addToolchain(realPath(interpreter)) // the child can write any path there
	default:
		f.addExecutable(interpreter, depth+1)
	}
}

// addInstallation grants what belongs to the programs in prefix/bin.
func (f *finder) addInstallation(prefix string) {
	if f.places.tooWide(prefix) {
		return
	}
	if exists(filepath.Join(prefix, "pyvenv.cfg")) || exists(filepath.Join(prefix, "conda-meta")) {
		f.add(prefix)
	}
	// A project's own bin folder says nothing about the lib beside it.
	if !holds(prefix, f.program.Dir) {
		f.add(filepath.Join(prefix, "lib"))
		f.add(filepath.Join(prefix, "lib64"))
	}
}

// addScript grants a file with the package that it is part of, and returns its real path or "".
func (f *finder) addScript(path string) string {
	if info, err := os.Stat(path); err != nil || !info.Mode().IsRegular() {
		return ""
	}
	file := f.add(path)
	if file == "" {
		return ""
	}
	if before, _, installed := strings.Cut(file, "/node_modules/"); installed {
		f.add(before + "/node_modules")
		return file
	}
	if !slices.Contains(scriptTypes, filepath.Ext(file)) {
		return file
	}
	folder := filepath.Dir(file)
	f.addNodePackages(folder)
	// The working folder is the user's project, which only the rules can open.
	if f.isInPackage(folder) && !holds(folder, f.program.Dir) {
		f.add(folder)
	}
	return file
}

// isInPackage reports whether folder or its parent has a manifest, as for dist/index.js.
func (f *finder) isInPackage(folder string) bool {
	for _, dir := range []string{folder, filepath.Dir(folder)} {
		hasManifest := exists(filepath.Join(dir, "package.json")) || exists(filepath.Join(dir, "pyproject.toml"))
		if hasManifest && !f.places.tooWide(dir) && !f.isWritable(dir) {
			return true
		}
	}
	return false
}

// addNodePackages grants what Node reads on its way up from a folder.
func (f *finder) addNodePackages(folder string) {
	for dir := folder; !f.places.tooWide(dir); dir = filepath.Dir(dir) {
		for _, path := range []string{filepath.Join(dir, "package.json"), filepath.Join(dir, "node_modules")} {
			f.add(path)
		}
	}
}

// interpreterOf returns the program that a #! line names, or "", and whether it was found on PATH.
func (f *finder) interpreterOf(file string) (path string, onPath bool) {
	script, err := os.Open(file)
	if err != nil {
		return "", false
	}
	defer script.Close()
	head, _ := io.ReadAll(io.LimitReader(script, 256))
	line, _, _ := strings.Cut(string(head), "\n")
	line, isScript := strings.CutPrefix(line, "#!")
	words := strings.Fields(line)
	if !isScript || len(words) == 0 {
		return "", false
	}
	if filepath.Base(words[0]) != "env" {
		return absolute(f.program.Dir, words[0]), false
	}

	i := slices.IndexFunc(words, func(word string) bool { return word[0] != '-' && !strings.ContainsAny(word, "=/") })
	if i < 0 {
		return "", false
	}
	search, _ := f.program.Lookup("PATH")
	for _, folder := range filepath.SplitList(search) {
		if candidate := filepath.Join(folder, words[i]); filepath.IsAbs(folder) && exists(candidate) {
			return candidate, true
		}
	}
	return "", false
}
