package llm_test

import (
	"bytes"
	"encoding/base64"
	"errors"
	"fmt"
	"image"
	"image/gif"
	"image/jpeg"
	"image/png"
	"strings"
	"testing"

	"github.com/mcpvisor/mcpvisor/registry/llm"
)

func picture(t *testing.T, format string, width, height int) []byte {
	t.Helper()
	var out bytes.Buffer
	var err error
	switch pixels := image.NewGray(image.Rect(0, 0, width, height)); format {
	case "png":
		err = png.Encode(&out, pixels)
	case "jpeg":
		err = jpeg.Encode(&out, pixels, nil)
	case "gif":
		err = gif.Encode(&out, pixels, nil)
	}
	if err != nil {
		t.Fatal(err)
	}
	return out.Bytes()
}

// imageBlock labels every picture as a JPEG, as careless servers do.
func imageBlock(data []byte) string {
	return fmt.Sprintf(`{"type":"image","mimeType":"image/jpeg","data":%q}`, base64.StdEncoding.EncodeToString(data))
}

func TestOnlyImagesThatProvidersTakeAreKept(t *testing.T) {
	// Two WebPs of one pixel, and the header of one that is too wide.
	const (
		lossy    = "RIFF6\x00\x00\x00WEBPVP8\x20\x2a\x00\x00\x00\xb0\x01\x00\x9d\x01\x2a\x01\x00\x01\x00\x02\x00\x34\x25\xa0\x02\x74\xba\x00\x04\x66\x80\x00\xfe\xf0\x9b\x43\xf8\xb5\xad\xc2\xd2\xc3\xfd\x57\x88\x33\x3d\x64\x00\x00\x00"
		lossless = "RIFF\x1e\x00\x00\x00WEBPVP8L\x11\x00\x00\x00\x2f\x00\x00\x00\x00\x07\x50\xa0\x02\x16\xa4\xff\x81\x88\xe8\x7f\x00\x00"
		wide     = "RIFF\x16\x00\x00\x00WEBPVP8X\x0a\x00\x00\x00\x00\x00\x00\x00\x40\x1f\x00\x00\x00\x00"
	)
	small := picture(t, "png", 20, 20)
	for _, c := range []struct {
		data         []byte
		kept, reason string
	}{
		{data: small, kept: "image/png"},
		{data: picture(t, "jpeg", 8000, 1), kept: "image/jpeg"},
		{data: picture(t, "gif", 2, 2), kept: "image/png", reason: "first frame"},
		{data: []byte(lossy), kept: "image/webp"},
		{data: []byte(lossless), kept: "image/webp"},
		{data: small[:8], reason: "damaged"},
		{data: small[:len(small)-20], reason: "damaged"},
		{data: []byte(lossy[:25]), reason: "damaged"},
		{data: picture(t, "png", 1, 8001), reason: "1x8001 pixels"},
		{data: []byte(wide), reason: "8001x1 pixels"},
		{data: []byte("<svg/>"), reason: "left out: image image/jpeg, 6 bytes"},
	} {
		got := llm.Render(blocks(imageBlock(c.data)), nil, llm.Limits{})
		var kept string
		for _, image := range got.Images {
			kept += image.MIMEType
		}
		if kept != c.kept || !strings.Contains(got.Text, c.reason) {
			t.Errorf("%.16q: kept %q and said %q, want %q and %q", c.data, kept, got.Text, c.kept, c.reason)
		}
	}

	twice := imageBlock(small) + "," + imageBlock(small)
	if got := llm.Render(blocks(twice), nil, llm.Limits{Images: len(small)}); len(got.Images) != 1 || !strings.Contains(got.Text, "no room") {
		t.Errorf("with room for one: %d images, and %q", len(got.Images), got.Text)
	}
}

func TestResultFormatsKeepTheOrderOfBlocks(t *testing.T) {
	data := picture(t, "png", 1, 1)
	content := llm.Render(blocks(imageBlock(data)+`,{"type":"text","text":"after"}`), errors.New("x"), llm.Limits{})
	fill := strings.NewReplacer("DATA", base64.StdEncoding.EncodeToString(data), "SIZE", fmt.Sprint(len(data)))
	for p, want := range map[llm.Provider]string{
		llm.OpenAI: `{"role":"tool","tool_call_id":"1","content":"Error: x\n[left out: image/png, SIZE bytes]\nafter"}`,
		llm.OpenAIResponses: `{"type":"function_call_output","call_id":"1","output":[{"type":"input_text","text":"Error: x"},` +
			`{"type":"input_image","image_url":"data:image/png;base64,DATA"},{"type":"input_text","text":"after"}]}`,
		llm.Anthropic: `{"type":"tool_result","tool_use_id":"1","content":[{"type":"text","text":"Error: x"},` +
			`{"type":"image","source":{"type":"base64","media_type":"image/png","data":"DATA"}},{"type":"text","text":"after"}],"is_error":false}`,
		llm.Gemini: `{"functionResponse":{"name":"t","response":{"error":"x\n[image 1]\nafter"},"id":"1",` +
			`"parts":[{"inlineData":{"mimeType":"image/png","data":"DATA"}}]}}`,
	} {
		if got := p.Result("1", "t", content); string(got) != fill.Replace(want) {
			t.Errorf("got  %s\nwant %s", got, fill.Replace(want))
		}
	}
}

func TestImagesKeepTheirPlacesInTextThatIsCut(t *testing.T) {
	data := picture(t, "png", 1, 1)
	list := strings.Join([]string{`"a"`, `"` + strings.Repeat("b", 50) + `"`, `"` + strings.Repeat("c", 50) + `"`, `"d"`}, ","+imageBlock(data)+",")
	got := llm.Render(blocks(list), nil, llm.Limits{Text: 16}).String()
	got = strings.ReplaceAll(got, fmt.Sprintf("[left out: image/png, %d bytes]", len(data)), "IMAGE")
	if want := "a\nIMAGE\nbbbbbbbbbb\n[cut here: 89 of 105 bytes; ask for less to see them]\nIMAGE\ncc\nIMAGE\nd"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestAnthropicGetsNoImageOverItsSizeLimit(t *testing.T) {
	content := llm.Content{Text: "x", IsError: true, Images: []llm.Image{{MIMEType: "image/png", Data: make([]byte, 4<<20)}}}
	const want = `{"type":"tool_result","tool_use_id":"1","content":[{"type":"text","text":"x"},` +
		`{"type":"text","text":"[left out: image/png, 4194304 bytes]"}],"is_error":true}`
	if got := llm.Anthropic.Result("1", "t", content); string(got) != want {
		t.Errorf("got %.300s", got)
	}
}
