package llm

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"
)

// maxAnthropicImage is the most that one image may take, in base64.
const maxAnthropicImage = 5 << 20

// Result returns the answer to a model's call: a message for OpenAI, an input
// item for OpenAIResponses, a content block for Anthropic, a part for Gemini.
// OpenAI gets no images, and is told so. Models before Gemini 3 refuse images
// here: render for them with [Limits.Images] below zero.
func (p Provider) Result(callID, name string, c Content) json.RawMessage {
	switch p {
	case OpenAIResponses:
		return responsesResult(callID, c).encode()
	case Anthropic:
		return anthropicResult(callID, c).encode()
	case Gemini:
		return geminiResult(callID, name, c).encode()
	default:
		return object{member("role", "tool"), member("tool_call_id", callID), member("content", c.String())}.encode()
	}
}

func responsesResult(callID string, c Content) object {
	var output []object
	for _, p := range c.marked().pieces() {
		if p.image == nil {
			output = append(output, object{member("type", "input_text"), member("text", p.text)})
			continue
		}
		url := "data:" + p.image.MIMEType + ";base64," + base64.StdEncoding.EncodeToString(p.image.Data)
		output = append(output, object{member("type", "input_image"), member("image_url", url)})
	}
	return object{member("type", "function_call_output"), member("call_id", callID), member("output", output)}
}

func anthropicResult(callID string, c Content) object {
	fits := func(image Image) bool { return base64.StdEncoding.EncodedLen(len(image.Data)) <= maxAnthropicImage }
	// With is_error, Anthropic takes only text. The picture of a failure is worth more than the flag.
	if slices.ContainsFunc(c.Images, fits) {
		c = c.marked()
	}
	var blocks []object
	for _, p := range c.pieces() {
		if p.image == nil || !fits(*p.image) {
			blocks = append(blocks, object{member("type", "text"), member("text", p.text)})
			continue
		}
		source := object{member("type", "base64"), member("media_type", p.image.MIMEType), member("data", p.image.Data)}
		blocks = append(blocks, object{member("type", "image"), member("source", source)})
	}
	return object{member("type", "tool_result"), member("tool_use_id", callID), member("content", blocks), member("is_error", c.IsError)}
}

// geminiResult numbers the images in the text, since the format keeps the two apart.
func geminiResult(callID, name string, c Content) object {
	var lines []string
	var parts []object
	for _, p := range c.pieces() {
		if p.image == nil {
			lines = append(lines, p.text)
			continue
		}
		blob := object{member("mimeType", p.image.MIMEType), member("data", p.image.Data)}
		parts = append(parts, object{member("inlineData", blob)})
		lines = append(lines, fmt.Sprintf("[image %d]", len(parts)))
	}
	key := "output"
	if c.IsError {
		key = "error"
	}
	response := object{member("name", name), member("response", object{member(key, strings.Join(lines, "\n"))})}
	if callID != "" {
		response.set("id", callID)
	}
	if parts != nil {
		response.set("parts", parts)
	}
	return object{member("functionResponse", response)}
}

// String returns the content for a model that gets nothing but text.
func (c Content) String() string {
	var lines []string
	for _, p := range c.marked().pieces() {
		lines = append(lines, p.text)
	}
	return strings.Join(lines, "\n")
}

// marked says in the text what IsError says, for a format that has no such flag.
func (c Content) marked() Content {
	if c.IsError {
		c.Text, c.IsError = "Error: "+c.Text, false
	}
	return c
}

// piece is a run of text, or an image with the text that stands in for it.
type piece struct {
	text  string
	image *Image
}

// pieces returns the text and the images in their order. No text is blank,
// which Anthropic refuses.
func (c Content) pieces() []piece {
	var pieces []piece
	rest := c.Text
	addText := func(s string) {
		if strings.TrimSpace(s) != "" {
			pieces = append(pieces, piece{text: s})
		}
	}
	for _, image := range c.Images {
		// The caller may have changed the text since the image was placed.
		at := min(max(len(rest)-image.TextAfter, 0), len(rest))
		for at < len(rest) && !utf8.RuneStart(rest[at]) {
			at++
		}
		addText(strings.TrimSuffix(rest[:at], "\n"))
		rest = strings.TrimPrefix(rest[at:], "\n")
		pieces = append(pieces, piece{fmt.Sprintf("[left out: %s, %d bytes]", image.MIMEType, len(image.Data)), &image})
	}
	addText(rest)
	return pieces
}
