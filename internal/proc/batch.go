package proc

import (
	"fmt"
	"path"
	"strings"
	"unicode/utf16"
)

// maxBatchLine is the longest command line that cmd.exe takes, in UTF-16 units.
const maxBatchLine = 8191

// isBatch reports whether Windows would hand the file to cmd.exe. It ignores
// trailing dots and spaces in a name, as Windows does.
func isBatch(file string) bool {
	ext := strings.ToLower(path.Ext(strings.TrimRight(file, ". ")))
	return ext == ".cmd" || ext == ".bat"
}

// batchCommandLine returns the command line on which cmd.exe runs script with
// args as plain text, also when the script passes them on with %*.
func batchCommandLine(script string, args []string) (string, error) {
	var line strings.Builder
	// No AutoRun commands, extensions on, no !name! expansion, and only the
	// outer pair of quotes removed.
	line.WriteString(`cmd.exe /d /e:on /v:off /s /c "`)
	writeQuoted(&line, script)
	for i, arg := range args {
		if strings.ContainsAny(arg, "\r\n") {
			return "", fmt.Errorf("argument %d contains a line break, which cannot be passed to a .cmd or .bat file", i+1)
		}
		line.WriteByte(' ')
		if arg != "" && strings.Trim(arg, plainInBatch) == "" {
			line.WriteString(arg) // bare, because scripts compare %1 with bare words
		} else {
			writeQuoted(&line, arg)
		}
	}
	line.WriteByte('"')
	if n := len(utf16.Encode([]rune(line.String()))); n > maxBatchLine {
		return "", fmt.Errorf("the command line has %d characters, and a .cmd or .bat file takes at most %d", n, maxBatchLine)
	}
	return line.String(), nil
}

const plainInBatch = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-_./:@+"

// writeQuoted quotes for two readers: cmd.exe, and then the C runtime of the
// program that the script starts.
func writeQuoted(line *strings.Builder, arg string) {
	line.WriteByte('"')
	backslashes := 0
	for _, c := range []byte(arg) {
		switch c {
		case '"':
			// Doubled, since cmd.exe would take \" for the end of the quoting.
			line.WriteString(strings.Repeat(`\`, backslashes) + `""`)
		case '%':
			// Quotes do not stop %name%. An empty slice of %cd% after each
			// percent sign leaves no name between any two.
			line.WriteString(`%%cd:~,%`)
		default:
			line.WriteByte(c)
		}
		if backslashes++; c != '\\' {
			backslashes = 0
		}
	}
	line.WriteString(strings.Repeat(`\`, backslashes) + `"`)
}
