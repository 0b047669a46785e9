package filewatch

import (
	"path/filepath"
	"unsafe"

	"golang.org/x/sys/windows"
)

var (
	ntdll           = windows.NewLazySystemDLL("ntdll.dll")
	queryAttributes = ntdll.NewProc("NtQueryFullAttributesFile")
	freeString      = ntdll.NewProc("RtlFreeUnicodeString")
)

// fileInfo is FILE_NETWORK_OPEN_INFORMATION.
type fileInfo struct {
	created, accessed, written, changed int64
	allocated, size                     int64
	attributes, _                       uint32
}

// fingerprintOf asks for a file's times without opening it, because Windows refuses
// to replace a file that is open. os.Stat lacks the time of the last change,
// which is the one that a save cannot keep.
func fingerprintOf(path string) fingerprint {
	info := infoOf(path)
	if info.attributes&windows.FILE_ATTRIBUTE_REPARSE_POINT != 0 {
		target, err := filepath.EvalSymlinks(path)
		if err != nil {
			return fingerprint{}
		}
		info = infoOf(target)
	}
	if info.changed == 0 { // as on FAT
		return fingerprint{}
	}
	return fingerprint{info.written, info.changed, info.size}
}

// infoOf returns zero if the system does not tell.
func infoOf(path string) (info fileInfo) {
	wide, err := windows.UTF16PtrFromString(path)
	if err != nil {
		return fileInfo{}
	}
	var name windows.NTUnicodeString
	if windows.RtlDosPathNameToNtPathName(wide, &name, nil, nil) != nil {
		return fileInfo{}
	}
	defer func() { _, _, _ = freeString.Call(uintptr(unsafe.Pointer(&name))) }()
	object := windows.OBJECT_ATTRIBUTES{ObjectName: &name, Attributes: windows.OBJ_CASE_INSENSITIVE}
	object.Length = uint32(unsafe.Sizeof(object))
	status, _, _ := queryAttributes.Call(uintptr(unsafe.Pointer(&object)), uintptr(unsafe.Pointer(&info)))
	if status != 0 {
		return fileInfo{}
	}
	return info
}
