package serve

import (
	"mime"
	"net/http"
	"strings"

	"github.com/mcpvisor/mcpvisor/internal/wire"
)

// checkHeaders holds the headers of a request over HTTP against its body.
func (r *Request) checkHeaders() *wire.Error {
	inBody := r.Params.Meta.Version
	inHeader := r.header.Get(wire.HeaderVersion)
	switch {
	case inBody == "" && wire.IsModern(inHeader):
		return InvalidParams("_meta needs a string under %q", wire.MetaVersion)
	case inBody == "" && inHeader != "" && !wire.Offers(inHeader):
		return unsupportedVersion(inHeader)
	case !r.Modern:
		return nil
	}
	if err := wire.CheckHeader(r.header, wire.HeaderVersion, inBody); err != nil {
		return err
	}
	if err := wire.CheckHeader(r.header, wire.HeaderMethod, r.Method); err != nil {
		return err
	}
	switch r.Method {
	case wire.CallTool, wire.GetPrompt:
		return wire.CheckEncodedHeader(r.header, wire.HeaderName, r.Params.Name)
	case wire.GetTask, wire.UpdateTask, wire.CancelTask:
		return wire.CheckEncodedHeader(r.header, wire.HeaderName, r.Params.TaskID)
	case wire.ReadResource:
		return wire.CheckEncodedHeader(r.header, wire.HeaderName, r.Params.URI)
	}
	return nil
}

// CheckMirroredHeaders holds a call's arguments against the headers that repeat
// them, as the tool's input schema has it. Only modern HTTP has such headers.
func (r *Request) CheckMirroredHeaders(inputSchema []byte) *wire.Error {
	if !r.Modern || r.header == nil {
		return nil
	}
	mirrored, err := wire.ReadMirrored(inputSchema)
	if err != nil {
		return nil // marks that break the rules bind no client
	}
	return mirrored.Check(r.header, r.Params.Arguments)
}

// statusOf returns the HTTP status for a reply with err. The modern protocol prescribes some.
func (r *Request) statusOf(err *wire.Error) int {
	switch {
	case err == nil:
		return http.StatusOK
	case err == ErrDraining:
		return http.StatusServiceUnavailable
	case !r.Modern:
		return http.StatusOK
	}
	switch err.Code {
	case wire.CodeMethodNotFound:
		return http.StatusNotFound
	case wire.CodeInvalidParams, wire.CodeMissingCapability, wire.CodeHeaderMismatch, wire.CodeUnsupportedVersion:
		return http.StatusBadRequest
	}
	return http.StatusOK
}

func isJSON(contentType string) bool {
	if contentType == wire.ContentJSON {
		return true
	}
	mediaType, _, err := mime.ParseMediaType(contentType)
	return err == nil && mediaType == wire.ContentJSON
}

// accepts reports whether the Accept header takes a content type. Without the header, any is taken.
func accepts(header http.Header, contentType string) bool {
	if header.Get("Accept") == "" {
		return true
	}
	family, _, _ := strings.Cut(contentType, "/")
	for _, line := range header["Accept"] {
		for item := range strings.SplitSeq(line, ",") {
			item, _, _ = strings.Cut(item, ";")
			item = strings.ToLower(strings.TrimSpace(item))
			if item == contentType || item == "*/*" || item == family+"/*" {
				return true
			}
		}
	}
	return false
}
