package proc

import (
	"strings"
	"testing"
)

func TestBatchCommandLine(t *testing.T) {
	const prefix = `cmd.exe /d /e:on /v:off /s /c ""C:\Program Files\npx.cmd" `
	for arg, want := range map[string]string{
		"@scope/server@1.2": `@scope/server@1.2`,
		"":                  `""`,
		"a b":               `"a b"`,
		"a=b,c;d":           `"a=b,c;d"`,
		"a&b|c>d<e^(f)!g!":  `"a&b|c>d<e^(f)!g!"`,
		`{"a":"b&c"}`:       `"{""a"":""b&c""}"`,
		`a\"b`:              `"a\\""b"`,
		`C:\a\b\`:           `"C:\a\b\\"`,
		"%PATH%":            `"%%cd:~,%PATH%%cd:~,%"`,
		"é":                 `"é"`,
	} {
		got, err := batchCommandLine(`C:\Program Files\npx.cmd`, []string{arg})
		if want = prefix + want + `"`; got != want || err != nil {
			t.Errorf("%q:\n got %s, %v\nwant %s", arg, got, err, want)
		}
	}
}

func TestBatchRefusesWhatItCannotPass(t *testing.T) {
	for arg, want := range map[string]string{"a\nb": "line break", "a\r": "line break", strings.Repeat("a", maxBatchLine): "at most"} {
		if _, err := batchCommandLine("a.cmd", []string{arg}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.10q: got %v, want %q", arg, err, want)
		}
	}
}

func TestIsBatch(t *testing.T) {
	for file, want := range map[string]bool{
		`C:\a\npx.cmd`: true, `a.BAT`: true, `a.cmd. .`: true, `a.exe`: false, `C:\a.cmd\b`: false,
	} {
		if isBatch(file) != want {
			t.Errorf("isBatch(%q) = %v", file, !want)
		}
	}
}
