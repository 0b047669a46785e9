package config

import (
	"strings"

	"github.com/joho/godotenv"

	"github.com/mcpvisor/mcpvisor/internal/lazy"
)

// VS Code takes the values of a dotenv file literally, but for \n and \r in
// double quotes. godotenv would drop the end of pa$SWORD and the backslashes of
// "C:\Users", so those characters are hidden from it.
var (
	hideFromDotenv   = strings.NewReplacer(`\n`, `\n`, `\r`, `\r`, `\"`, standIn+"q", `\`, standIn+"b", "$", standIn+"d")
	revealFromDotenv = strings.NewReplacer(standIn+"q", `\"`, standIn+"b", `\`, standIn+"d", "$", standIn+"e", "")
	// closingQuote follows a backslash and still ends its value, as in "C:\Users\".
	closingQuote = lazy.Regexp(`(?m)\\("(?:[ \t]+#.*|[ \t\r]*)$)`)
	// onlyComment follows an empty value. godotenv would take the comment for the
	// value, unless something stands before it.
	onlyComment = lazy.Regexp(`=([ \t]+#)`)
)

func parseDotenv(content string) (map[string]string, error) {
	content = closingQuote().ReplaceAllString(content, standIn+"b$1")
	content = onlyComment().ReplaceAllString(content, "="+standIn+"e$1")
	vars, err := godotenv.Unmarshal(hideFromDotenv.Replace(content) + "\n")
	for name, value := range vars {
		vars[name] = revealFromDotenv.Replace(value)
	}
	return vars, err
}

func (r *reader) envFile() {
	before := len(r.Problems)
	for _, path := range r.list() {
		if path == "" || len(r.Problems) > before {
			continue
		}
		vars, err := parseDotenv(r.include(path))
		if err != nil { // it quotes the file
			r.fail("names a file with a line that is not NAME=value, or with an open quote: %q", r.resolve(path))
			continue
		}
		for name, value := range vars {
			r.setEnv(name, value)
		}
	}
}
