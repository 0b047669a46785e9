package config

import (
	"fmt"
	"testing"
)

func TestEnvFileKeepsBackslashes(t *testing.T) {
	for written, want := range map[string]string{
		`"C:\Users\me"`:         `C:\Users\me`,
		`"C:\Users\"`:           `C:\Users\`,
		`"C:\Users\" # comment`: `C:\Users\`,
		`"\\host\share"`:        `\\host\share`,
		`'C:\new\'`:             `C:\new\`,
		`C:\new`:                `C:\new`,
		`"a\"b\"c"`:             `a\"b\"c`,
		`"pa\$WORD$"`:           `pa\$WORD$`,
		`"one\ntwo"`:            "one\ntwo",
		"\"one\ntwo\"":          "one\ntwo",
	} {
		dir := t.TempDir()
		write(t, dir, ".env", "K="+written+"\r\nNEXT=\"x\"\n")
		s := load(t, testLoader, write(t, dir, "mcp.json", string(wrap(`{"command": "x", "envFile": ".env"}`))))[0]
		if s.Env["K"] != want || s.Env["NEXT"] != "x" {
			t.Errorf("%s gives %q %q, want %q", written, s.Env, s.Problems, want)
		}
	}
}

func TestACommentIsNoValueInAnEnvFile(t *testing.T) {
	dir := t.TempDir()
	write(t, dir, ".env", "KEY= # paste it here\nCOLOUR=#fff\nTEXT=\"a= # b\"\n")
	s := load(t, testLoader, write(t, dir, "mcp.json", string(wrap(`{"command": "x", "envFile": ".env"}`))))[0]
	equal(t, fmt.Sprintf("%q", s.Env), `map["COLOUR":"#fff" "KEY":"" "TEXT":"a= # b"]`)
}
