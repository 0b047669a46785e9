package control

import (
	"fmt"
	"unsafe"

	"golang.org/x/sys/windows"
)

// checkPrivate has nothing to refuse. The folder holds only a pipe's name, and the pipe has its own owner and access list.
func checkPrivate(string) error { return nil }

// accountOnly makes an object this account's own, and closes it to all others.
func accountOnly() (*windows.SecurityAttributes, error) {
	token := windows.GetCurrentProcessToken()
	user, err := token.GetTokenUser()
	if err != nil {
		return nil, err
	}
	rules := fmt.Sprintf("O:%[1]sD:P(A;;GA;;;%[1]s)", user.User.Sid)
	if token.IsElevated() {
		// The daemon runs any program that it is asked to, so the account's ordinary processes are kept out too.
		rules += "S:(ML;;NWNR;;;HI)"
	}
	descriptor, err := windows.SecurityDescriptorFromString(rules)
	if err != nil {
		return nil, err
	}
	access := &windows.SecurityAttributes{SecurityDescriptor: descriptor}
	access.Length = uint32(unsafe.Sizeof(*access))
	return access, nil
}

// checkPeer refuses a pipe that another account has made, as it could under the name of a daemon that was killed.
// At the listening end, the pipe's access list has already kept other accounts out.
func checkPeer(conn *socket) error {
	user, err := windows.GetCurrentProcessToken().GetTokenUser()
	if err != nil {
		return err
	}
	descriptor, err := windows.GetSecurityInfo(conn.handle, windows.SE_KERNEL_OBJECT, windows.OWNER_SECURITY_INFORMATION)
	if err != nil {
		return err
	}
	owner, _, err := descriptor.Owner()
	if err != nil {
		return err
	}
	if owner == nil || !owner.Equals(user.User.Sid) {
		return fmt.Errorf("its other end belongs to another account (%s)", owner)
	}
	return nil
}
