package llm

import (
	"cmp"
	"errors"
	"fmt"
	"strings"

	"github.com/mcpvisor/mcpvisor/commands"
	"github.com/mcpvisor/mcpvisor/internal/kept"
	"github.com/mcpvisor/mcpvisor/internal/text"
	"github.com/mcpvisor/mcpvisor/registry"
)

const defaultTextBytes = 64 << 10

// Limits bounds what one result costs. Zero means the default, and less than zero none at all.
type Limits struct {
	// Text is in bytes, not counting the note that says what was cut. The default is 64 KiB.
	Text int
	// Images is in bytes, for all images together. The default is 3 MiB.
	Images int
}

// Content is the outcome of a call, as a model can read it.
type Content struct {
	// Text is never empty.
	Text    string
	Images  []Image
	IsError bool
}

// Image is a PNG, JPEG or WebP picture.
type Image struct {
	MIMEType string
	Data     []byte
	// TextAfter places the image: that many bytes of the content's text follow it.
	TextAfter int
}

// Render turns what [registry.Registry.Invoke] returned into content: the blocks
// in their order, and then the structured content unless they repeat it. Blocks
// that are only for the user are left out, and text that is too long loses its
// middle. The text says what was cut or left out. A [Keeper] lets the model read what is cut.
//
// A result with Restarted ends with [commands.RestartNotice]. No limit cuts that,
// or the words of [commands.ErrStateLost].
func Render(res *commands.Result, err error, limits Limits) Content {
	return render(res, err, limits, kept.Discard)
}

// render calls cut if the text is over its limit.
func render(res *commands.Result, err error, limits Limits, cut func(text string, limit int) kept.Cut) Content {
	r := renderer{budget: imageBudget{bytes: cmp.Or(limits.Images, 3<<20), count: maxImages}}
	if err != nil && (res == nil || !errors.Is(err, registry.ErrFailed)) {
		r.write(err.Error())
	}
	if res != nil {
		blocks := res.Content()
		for _, block := range blocks {
			r.add(block)
		}
		r.write(structuredText(res.Structured(), blocks))
	}

	c := Content{Text: r.text.String(), Images: r.images, IsError: err != nil || res != nil && res.IsError}
	for i, offset := range r.offsets {
		c.Images[i].TextAfter = len(c.Text) - offset
	}
	limit := max(cmp.Or(limits.Text, defaultTextBytes), 0)
	stateLost := errors.Is(err, commands.ErrStateLost)
	if stateLost {
		limit = max(limit, maxStateLostText)
	}
	if len(c.Text) > limit {
		c = c.shorten(cut(c.Text, limit))
	}
	if strings.TrimSpace(c.Text) == "" {
		c.Text = "[no text]"
		for i := range c.Images {
			c.Images[i].TextAfter = 0
		}
	}
	if stateLost && !strings.Contains(c.Text, commands.ErrStateLost.Error()) {
		c = c.withLine(commands.ErrStateLost.Error())
	}
	if res != nil && res.Restarted {
		c = c.withLine(commands.RestartNotice)
	}
	return c
}

// maxStateLostText is room for an error about lost state, whatever the limit.
// The note at a cut says to ask again, which that error must never suggest.
const maxStateLostText = 4 << 10

// withLine adds a last line to the text, and leaves the images where they are.
func (c Content) withLine(line string) Content {
	c.Text += "\n" + line
	for i := range c.Images {
		c.Images[i].TextAfter += len("\n" + line)
	}
	return c
}

// renderer gathers the text and the images of one result.
type renderer struct {
	text    strings.Builder
	images  []Image
	offsets []int // of each image in text
	budget  imageBudget
}

// write adds text on a line of its own.
func (r *renderer) write(s string) {
	if s != "" && r.text.Len() > 0 {
		r.text.WriteByte('\n')
	}
	r.text.WriteString(s)
}

func (r *renderer) add(block commands.Content) {
	switch {
	case block.UserOnly:
		r.write(fmt.Sprintf("[left out: %s, which is only for the user]", label(block.Type)))
	case block.Type == "resource_link":
		r.write(link(block))
	case block.Text != "" && block.URI != "":
		r.write(fmt.Sprintf("[the resource %s]", label(block.URI)))
		r.write(block.Text)
	case block.Text != "" || block.Type == "text":
		r.write(block.Text)
	default:
		r.addBinary(block)
	}
}

func (r *renderer) addBinary(block commands.Content) {
	what := fmt.Sprintf("%s, %d bytes", label(block.Type, block.MIMEType, block.URI), len(block.Data))
	image, note, err := r.budget.take(block.Data)
	switch {
	case errors.Is(err, errNoImage):
		r.write(fmt.Sprintf("[left out: %s]", what))
	case err != nil:
		r.write(fmt.Sprintf("[left out: %s: %v]", what, err))
	default:
		r.write(note)
		r.images = append(r.images, image)
		r.offsets = append(r.offsets, r.text.Len())
	}
}

// label makes one short line of a server's words.
func label(words ...string) string {
	return text.Cut(strings.Join(strings.Fields(strings.Join(words, " ")), " "), 200)
}

func link(block commands.Content) string {
	about := block.URI
	if block.Name != "" {
		about += fmt.Sprintf(" %q", block.Name)
	}
	if block.MIMEType != "" {
		about += " " + block.MIMEType
	}
	if block.Description != "" {
		about += ": " + block.Description
	}
	return "[link to the resource " + about + "]"
}

// shorten takes out the middle of the text. An image from there follows the note that says so.
func (c Content) shorten(cut kept.Cut) Content {
	whole, head, tail := c.Text, cut.Head, cut.Tail
	c.Text = cut.Apply(whole)
	for i, image := range c.Images {
		if offset := len(whole) - image.TextAfter; offset <= head {
			c.Images[i].TextAfter = len(c.Text) - offset
		} else if offset < tail {
			c.Images[i].TextAfter = len(whole) - tail
		}
	}
	return c
}
