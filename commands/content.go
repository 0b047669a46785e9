package commands

import (
	"encoding/json"
	"slices"

	"github.com/mcpvisor/mcpvisor/internal/jsonx"
)

// readBlocks reads a list of blocks, or the single block or bare string that
// some servers send in its place.
func readBlocks(raw json.RawMessage) []Content {
	if jsonx.IsNull(raw) {
		return nil
	}
	if raw[0] != '[' {
		return []Content{readBlock(raw)}
	}
	items := jsonx.Lenient[[]json.RawMessage](raw)
	blocks := make([]Content, len(items))
	for i, item := range items {
		blocks[i] = readBlock(item)
	}
	return blocks
}

type wireBlock struct {
	Type     string     `json:"type"`
	Text     string     `json:"text"`
	Data     []byte     `json:"data"`
	Blob     []byte     `json:"blob"`
	MIMEType string     `json:"mimeType"`
	URI      string     `json:"uri"`
	Resource *wireBlock `json:"resource"`

	Name        string `json:"name"`
	Description string `json:"description"`
	Annotations struct {
		Audience []string `json:"audience"`
	} `json:"annotations"`
}

func (b *wireBlock) userOnly() bool {
	audience := b.Annotations.Audience
	return len(audience) > 0 && !slices.Contains(audience, "assistant")
}

func readBlock(raw json.RawMessage) Content {
	if len(raw) > 0 && raw[0] == '"' {
		return Content{Type: "text", Text: jsonx.Lenient[string](raw), Raw: raw}
	}
	outer := jsonx.Lenient[wireBlock](raw)
	body := &outer
	if outer.Resource != nil {
		body = outer.Resource
	}
	if body.Data == nil {
		body.Data = body.Blob
	}
	return Content{
		Type: outer.Type, Text: body.Text, Data: body.Data, MIMEType: body.MIMEType, URI: body.URI,
		Name: body.Name, Description: body.Description, UserOnly: outer.userOnly() || body.userOnly(), Raw: raw,
	}
}
