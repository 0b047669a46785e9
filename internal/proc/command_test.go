package proc

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

func TestCommandIsFoundAsTheChildWouldFindIt(t *testing.T) {
	folder, name := filepath.Split(self)
	for title, spec := range map[string]Spec{
		"own PATH":         {Command: name, Env: map[string]string{"PATH": folder}},
		"relative PATH":    {Command: name, Dir: filepath.Join(folder, ".."), Env: map[string]string{"PATH": filepath.Base(folder)}},
		"relative command": {Command: "./" + name, Dir: folder},
	} {
		t.Run(title, func(t *testing.T) {
			args := []string{"", "a b", `"$HOME" \`, "*"}
			spec.Args = append(child("report").Args, args...)
			if got := runReport(t, spec).Args; !slices.Equal(got, args) {
				t.Errorf("arguments %q, want %q", got, args)
			}
		})
	}
}

func TestNotFoundNamesTheCommandAndThePath(t *testing.T) {
	folder, name := filepath.Split(self)
	t.Setenv("PATH", folder)
	// Neither the host's PATH nor, through the empty entry, Dir may be searched.
	search := t.TempDir() + string(filepath.ListSeparator)
	_, err := Start(Spec{Command: name, Args: child("exit", "0").Args, Dir: folder, Env: map[string]string{"PATH": search}})
	if want := fmt.Sprintf("%q on PATH %q", name, search); !errors.Is(err, ErrNotFound) || !strings.Contains(err.Error(), want) {
		t.Errorf("got %v, want ErrNotFound with %s", err, want)
	}
}

func TestDir(t *testing.T) {
	spec := child("report")
	spec.Dir = t.TempDir()
	got, err := os.Stat(runReport(t, spec).Dir)
	must(err)
	if want, _ := os.Stat(spec.Dir); !os.SameFile(got, want) {
		t.Errorf("ran in %s", got.Name())
	}
}

func TestBadSpecs(t *testing.T) {
	for want, spec := range map[string]Spec{
		"working directory":          {Command: self, Dir: filepath.Join(t.TempDir(), "missing")},
		"argument 2":                 {Command: self, Args: []string{"a", "secret\x00"}},
		`environment variable "A"`:   {Command: self, Env: map[string]string{"A=secret": ""}},
		`environment variable "NUL"`: {Command: self, Env: map[string]string{"NUL": "secret\x00"}},
	} {
		_, err := Start(spec)
		if err == nil || errors.Is(err, ErrNotFound) || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "secret") {
			t.Errorf("got %v, want an error of its own with %s", err, want)
		}
	}
}
