package login

import (
	"crypto/rand"
	"crypto/subtle"
	"strings"
)

// maxWrongCodes ends a login. A code has 40 bits, so guessing is hopeless.
const maxWrongCodes = 5

// newCode returns a code such as "K7QD-2MXA".
func newCode() string {
	letters := rand.Text()
	return letters[:4] + "-" + letters[4:8]
}

// typingSlips undoes what a person may do to a code, which has no 0, 1 or 8.
var typingSlips = strings.NewReplacer("-", "", " ", "", "0", "O", "1", "I", "8", "B")

func isSameCode(shown, typed string) bool {
	typed = strings.ToUpper(strings.TrimSpace(typed))
	return isSameSecret(typingSlips.Replace(shown), typingSlips.Replace(typed))
}

func isSameSecret(a, b string) bool { return subtle.ConstantTimeCompare([]byte(a), []byte(b)) == 1 }
