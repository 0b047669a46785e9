package oauth

import (
	"errors"
	"fmt"

	"golang.org/x/oauth2"
)

// addKey tells the reader of an error which setting overrides a default.
func addKey(key, value string) string {
	return addJSON(key, fmt.Sprintf("%q", value))
}

func addJSON(key, value string) string {
	return fmt.Sprintf(`set oauth.%s in the server's entry: "oauth": {%q: %s}`, key, key, value)
}

// advise adds to err the setting that mends an issuer's error code, if one does.
func advise(err error, code string) error {
	switch code {
	case "invalid_target", "invalid_resource":
		return fmt.Errorf("%w. The issuer refuses the resource parameter. To send none, %s, or give the URL that it expects", err, addJSON("resource", "false"))
	case "invalid_scope":
		return fmt.Errorf("%w. To choose the scopes, %s", err, addJSON("scopes", `["SCOPE"]`))
	}
	return err
}

// errorCode returns the OAuth error code in a token endpoint's answer, or "".
func errorCode(err error) string {
	if answer, ok := errors.AsType[*oauth2.RetrieveError](err); ok {
		return answer.ErrorCode
	}
	return ""
}
