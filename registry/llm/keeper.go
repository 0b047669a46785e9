package llm

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"time"

	"github.com/mcpvisor/mcpvisor/commands"
	"github.com/mcpvisor/mcpvisor/internal/kept"
	"github.com/mcpvisor/mcpvisor/registry"
)

// Keeper renders results as [Render] does, but keeps the text that it cuts. The
// note at the cut tells the model how to read the rest with [Keeper.Operation].
//
// A text belongs to the session that [commands.OwnerOf] finds in the context,
// and no other can read it. So where a Keeper serves several sessions, give
// Render and [registry.Registry.Invoke] a context from [commands.WithOwner].
//
// The zero value is ready, and safe for concurrent use. Set its fields before the first use.
type Keeper struct {
	// Limits bounds each result, and each answer of the operation. Text is 1 KiB at least.
	Limits Limits
	// MaxSessionBytes bounds what is kept for one session. The default is 64 MiB.
	MaxSessionBytes int
	// MaxBytes bounds what is kept for all sessions. The default is 256 MiB. At either bound the oldest text goes first.
	MaxBytes int
	// TTL is how long a text is kept. The default is an hour.
	TTL time.Duration

	store kept.Store
}

// Render is [Render] under k's limits. What that leaves out as only for the user is not kept either.
func (k *Keeper) Render(ctx context.Context, res *commands.Result, err error) Content {
	limits := Limits{Text: k.textLimit(), Images: k.Limits.Images}
	return render(res, err, limits, func(text string, limit int) kept.Cut {
		cut := k.store.Cut(text, limit, kept.ToolName, kept.Terms{
			Owner:        kept.Owner(commands.OwnerOf(ctx)),
			TTL:          cmp.Or(k.TTL, kept.DefaultTTL),
			SessionBytes: cmp.Or(k.MaxSessionBytes, 64<<20),
			TotalBytes:   cmp.Or(k.MaxBytes, 256<<20),
		})
		if cut.ID != "" { // the model may have been given [registry.Registry.Meta], which lists no other tools
			cut.Note += fmt.Sprintf(" [If you have %s and not %s, give it that name and these arguments]", registry.CallTool, kept.ToolName)
		}
		return cut
	})
}

// Operation returns the tool read_result, for [registry.Config.Operations]. It
// reads a kept text by range, by search or by JSON path. Its answers are never cut again.
func (k *Keeper) Operation() registry.Operation {
	op := registry.Operation{
		Name: kept.ToolName, Description: kept.Description, InputSchema: json.RawMessage(kept.InputSchema), ReadOnly: true,
	}
	return registry.Typed(op, func(ctx context.Context, _ registry.Request, q kept.Query) (string, error) {
		return k.store.Read(ctx, kept.Owner(commands.OwnerOf(ctx)), q, k.textLimit())
	})
}

// Forget drops what is kept for a session that has ended. An owner with no
// session stands for all sessions of its user.
func (k *Keeper) Forget(owner commands.Owner) { k.store.Forget(kept.Owner(owner)) }

func (k *Keeper) textLimit() int {
	return max(cmp.Or(k.Limits.Text, defaultTextBytes), kept.MinAnswerBytes)
}
