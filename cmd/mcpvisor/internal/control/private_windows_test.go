package control

import (
	"crypto/rand"
	"errors"
	"os"
	"strings"
	"testing"

	"golang.org/x/sys/windows"
)

func TestThePipeAdmitsOnlyThisAccount(t *testing.T) {
	command, _ := connectedPair(t)
	check(t, checkPeer(command))
	user, err := windows.GetCurrentProcessToken().GetTokenUser()
	check(t, err)
	descriptor, err := windows.GetSecurityInfo(command.handle, windows.SE_KERNEL_OBJECT, windows.DACL_SECURITY_INFORMATION)
	check(t, err)
	rules := descriptor.String()
	if strings.Count(rules, "(") != 1 || !strings.HasSuffix(rules, ";"+user.User.Sid.String()+")") {
		t.Errorf("the access list is %s", rules)
	}
}

func TestAnotherOwnersPipeIsRefused(t *testing.T) {
	if !windows.GetCurrentProcessToken().IsElevated() {
		t.Skip("only an administrator can give a pipe another owner")
	}
	access, err := accountOnly()
	check(t, err)
	access.SecurityDescriptor, err = windows.SecurityDescriptorFromString("O:BAD:(A;;GA;;;BA)")
	check(t, err)
	other := &socketListener{name: pipePrefix + rand.Text(), access: access}
	pipe, err := other.newInstance(0)
	check(t, err)
	defer func() { _ = windows.CloseHandle(pipe) }()
	path := socketPath(t)
	check(t, os.WriteFile(path, []byte(other.name), 0o600))

	conn, err := dialPath(path)
	check(t, err)
	defer conn.Close()
	if err := checkPeer(conn); err == nil || !strings.Contains(err.Error(), "another account") {
		t.Errorf("checkPeer: %v", err)
	}
}

func TestAFileThatNamesNoPipeOfOursIsStale(t *testing.T) {
	path := socketPath(t)
	for _, content := range []string{"", path, pipePrefix + `A\..\..\` + path} {
		check(t, os.WriteFile(path, []byte(content), 0o600))
		if _, err := dialPath(path); !errors.Is(err, errRefused) {
			t.Errorf("with %q: %v", content, err)
		}
	}
}
