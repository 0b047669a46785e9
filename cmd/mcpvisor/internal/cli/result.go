package cli

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/mcpvisor/mcpvisor/commands"
	"github.com/mcpvisor/mcpvisor/internal/jsonx"
	"github.com/mcpvisor/mcpvisor/internal/text"
)

// deliver prints a result's text, or with --json its bytes, and saves or names its other content.
func (r *request) deliver(server string, raw json.RawMessage, content string, blocks []commands.Content) error {
	binary := keep(blocks, func(c commands.Content) bool { return c.Data != nil })
	var err error
	if r.output != "" && len(binary) == 0 {
		err = r.save(r.output, []byte(content), os.O_TRUNC)
		if err == nil {
			content = ""
		}
	}
	if r.json {
		content = string(raw) + "\n"
	}
	r.out.result(content)
	endsMidLine := content != "" && !strings.HasSuffix(content, "\n")
	r.err.midLine.Store(endsMidLine && !r.out.terminal && r.out.joins(r.err))

	for _, block := range blocks {
		switch {
		case r.json || block.Text != "" || block.Type == "text":
		case block.Data != nil && r.output == "":
			r.note("[%s, %s] Save it with --output FILE.", text.Line(block.MIMEType), count(len(block.Data), "byte"))
		case block.Type == "resource_link":
			r.note("[link] %s", text.Line(r.commandLine("read", server, block.URI)))
		case block.Data == nil && block.Type != "resource":
			r.note("[%s] See it with --json.", text.Line(block.Type))
		}
	}
	if r.output != "" && len(binary) > 0 {
		err = r.saveAll(binary)
	}
	if err != nil {
		return failed(err, "The request itself has run. Give --output a file that you may write.")
	}
	return nil
}

// deliverToolResult is deliver for the result of a call or a task.
func (r *request) deliverToolResult(server string, res *commands.Result) error {
	if res.IsError {
		r.output = "" // an account of a failure must not replace a file
	}
	return r.deliver(server, res.Raw, res.Text(), blocksBesideText(res))
}

// blocksBesideText returns none for a result that has only text, which saves decoding a large one twice.
func blocksBesideText(res *commands.Result) []commands.Content {
	onlyText := true
	_, err := jsonx.ScanArray(jsonx.Field(res.Raw, "content"), func(block []byte) {
		onlyText = onlyText && string(jsonx.Field(block, "type")) == `"text"`
	})
	if err == nil && onlyText {
		return nil
	}
	return res.Content()
}

// saveAll writes the first block to the file that was named. Further ones get
// numbered names, which were not asked for and so replace nothing.
func (r *request) saveAll(blocks []commands.Content) error {
	err := r.save(r.output, blocks[0].Data, os.O_TRUNC)
	extension := filepath.Ext(r.output)
	for n, rest := 2, blocks[1:]; err == nil && len(rest) > 0; n++ {
		err = r.save(fmt.Sprintf("%s-%d%s", strings.TrimSuffix(r.output, extension), n, extension), rest[0].Data, os.O_EXCL)
		if errors.Is(err, fs.ErrExist) {
			err = nil
		} else {
			rest = rest[1:]
		}
	}
	return err
}

func (r *request) save(path string, data []byte, flag int) error {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|flag, 0o666)
	if err != nil {
		return err
	}
	_, err = file.Write(data)
	err = errors.Join(err, file.Close())
	if err == nil {
		r.note("Saved %s to %s", count(len(data), "byte"), text.Line(path))
	}
	return err
}
