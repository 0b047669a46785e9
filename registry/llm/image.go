package llm

import (
	"bytes"
	"errors"
	"fmt"
	"image"
	_ "image/gif"  // for image.Decode
	_ "image/jpeg" // for image.Decode
	"image/png"
	"net/http"
	"slices"

	_ "golang.org/x/image/webp" // for image.Decode
)

const (
	// maxImages bounds the images of one result.
	maxImages = 10
	// maxSide is Anthropic's limit, in pixels.
	maxSide = 8000
	// maxPixels bounds the memory that decoding takes. It is more than a 6K screen has.
	maxPixels = 25_000_000
)

var (
	errNoImage = errors.New("it is no image")
	errDamaged = errors.New("the image is damaged")
	errNoRoom  = errors.New("there is no room for it")

	imageTypes = []string{"image/png", "image/jpeg", "image/gif", "image/webp"}
)

// imageBudget is what one result may still spend on images.
type imageBudget struct{ bytes, count int }

// take returns data as an image that providers accept, with a note if it was
// changed. A provider refuses the whole request for one image that is
// mislabelled, damaged or too large, and so every later one of the conversation.
func (b *imageBudget) take(data []byte) (taken Image, note string, err error) {
	taken = Image{MIMEType: http.DetectContentType(data), Data: data}
	if !slices.Contains(imageTypes, taken.MIMEType) {
		return Image{}, "", errNoImage
	}
	if b.count == 0 || len(data) > b.bytes {
		return Image{}, "", errNoRoom
	}
	b.count-- // also for one that fails, which costs as much to decode

	pixels, err := decode(data)
	if err != nil {
		return Image{}, "", err
	}
	// Gemini takes no GIF, and OpenAI none that moves.
	if taken.MIMEType == "image/gif" {
		var still bytes.Buffer
		if png.Encode(&still, pixels) != nil {
			return Image{}, "", errDamaged
		}
		if still.Len() > b.bytes {
			return Image{}, "", errNoRoom
		}
		taken, note = Image{MIMEType: "image/png", Data: still.Bytes()}, "[the first frame of a GIF]"
	}
	b.bytes -= len(taken.Data)
	return taken, note, nil
}

func decode(data []byte) (image.Image, error) {
	header, _, err := image.DecodeConfig(bytes.NewReader(data))
	if err != nil {
		return nil, errDamaged
	}
	if err := checkSize(header.Width, header.Height); err != nil {
		return nil, err
	}
	pixels, _, err := image.Decode(bytes.NewReader(data))
	if err != nil {
		return nil, errDamaged
	}
	return pixels, nil
}

func checkSize(width, height int) error {
	if width == 0 || height == 0 {
		return errDamaged
	}
	if width > maxSide || height > maxSide || width*height > maxPixels {
		return fmt.Errorf("%dx%d pixels are too many; ask for a smaller image", width, height)
	}
	return nil
}
