package llm

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/mcpvisor/mcpvisor/commands"
	"github.com/mcpvisor/mcpvisor/internal/jsonx"
	"github.com/mcpvisor/mcpvisor/internal/text"
	"github.com/mcpvisor/mcpvisor/registry"
)

// Limits bounds what one result costs. Zero means the default, and less than zero none at all.
type Limits struct {
	// Text is in bytes, not counting the note that says what was cut. The default is 64 KiB.
	Text int
	// Images is in bytes, for all images together. The default is 3 MiB.
	Images int
}

// maxImages bounds the images of one result.
const maxImages = 10

// Content is the outcome of a call, as a model can read it.
type Content struct {
	// Text is never empty.
	Text    string
	Images  []Image
	IsError bool
}

// Image is a PNG, JPEG, GIF or WebP picture.
type Image struct {
	MIMEType string
	Data     []byte
}

// Render turns what [registry.Registry.Invoke] returned into content. Text that
// is too long loses its middle. The text says what was cut or left out.
func Render(res *commands.Result, err error, limits Limits) Content {
	c := Content{IsError: err != nil || res != nil && res.IsError}
	var parts []string
	if err != nil && (res == nil || !errors.Is(err, registry.ErrFailed)) {
		parts = append(parts, err.Error())
	}
	if res != nil {
		parts = append(parts, c.add(res, cmp.Or(limits.Images, 3<<20))...)
	}
	c.Text = shorten(strings.Join(parts, "\n"), max(cmp.Or(limits.Text, 64<<10), 0))
	if strings.TrimSpace(c.Text) == "" {
		c.Text = "[no text]"
	}
	return c
}

var imageTypes = []string{"image/png", "image/jpeg", "image/gif", "image/webp"}

// add keeps the images that fit in room, and returns the rest as text.
func (c *Content) add(res *commands.Result, room int) (parts []string) {
	said := false // by a text or a binary block, which structured content would only repeat
	for _, block := range res.Content() {
		said = said || block.Text != "" || block.Data != nil
		switch {
		case block.Text != "":
			parts = append(parts, block.Text)
		case block.Type == "text":
		case block.Type == "resource_link":
			parts = append(parts, fmt.Sprintf("[link to the resource %s]", block.URI))
		default:
			// A provider refuses the whole request if an image is not what it is said to be.
			actual := http.DetectContentType(block.Data)
			if slices.Contains(imageTypes, actual) && len(block.Data) <= room && len(c.Images) < maxImages {
				c.Images = append(c.Images, Image{actual, block.Data})
				room -= len(block.Data)
			} else {
				what := strings.Join(strings.Fields(block.Type+" "+block.MIMEType+" "+block.URI), " ")
				parts = append(parts, fmt.Sprintf("[left out: %s, %d bytes]", text.Cut(what, 200), len(block.Data)))
			}
		}
	}
	if !said {
		if structured := res.Structured(); !jsonx.IsNull(structured) {
			parts = append(parts, string(structured))
		}
	}
	return parts
}

// shorten keeps both ends, since a command's verdict usually comes last.
func shorten(s string, limit int) string {
	if len(s) <= limit {
		return s
	}
	head, tail := limit-limit/4, len(s)-limit/4
	for head > 0 && !utf8.RuneStart(s[head]) {
		head--
	}
	for tail < len(s) && !utf8.RuneStart(s[tail]) {
		tail++
	}
	return fmt.Sprintf("%s\n[cut here: %d of %d bytes; ask for less to see them]\n%s", s[:head], tail-head, len(s), s[tail:])
}

// String returns the content for a model that gets nothing but text.
func (c Content) String() string { return c.marked() + c.unseen() }

func (c Content) marked() string {
	if c.IsError {
		return "Error: " + c.Text
	}
	return c.Text
}

func (c Content) unseen() (notes string) {
	for _, image := range c.Images {
		notes += fmt.Sprintf("\n[left out: %s, %d bytes]", image.MIMEType, len(image.Data))
	}
	return notes
}
