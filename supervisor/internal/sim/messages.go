package sim

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/internal/tasks"
	"github.com/drover/drover/internal/test/enginetest"
)

// Prompts gives every image a prompt command that takes a second, and counts the texts that it is given.
type Prompts struct {
	mu    sync.Mutex
	texts []string
	Cut   atomic.Int32
}

func RecordPrompts(w *World) *Prompts {
	k := &Prompts{}
	w.Fake.Command("prompt", func(ctx context.Context, x enginetest.Exec) int {
		k.mu.Lock()
		k.texts = append(k.texts, string(x.Stdin))
		k.mu.Unlock()
		if tasks.Sleep(ctx, time.Second) != nil {
			k.Cut.Add(1)
		}
		_, _ = fmt.Fprint(x.Stdout, "done") // the fake's streams do not fail
		return 0
	})
	return k
}

func (k *Prompts) Count(part string) (n int) {
	k.mu.Lock()
	defer k.mu.Unlock()
	for _, text := range k.texts {
		if strings.Contains(text, part) {
			n++
		}
	}
	return n
}

// Talker is a service whose prompt command is "think".
func Talker(name string, settings ...string) string {
	return Service(name, XDrover(append(settings, `"api": true`, `"prompt": ["think"]`)...))
}

// ThinkFor has "think" take that long and reply with its input. heard notes each input, followed by a semicolon.
func (w *World) ThinkFor(d time.Duration) (heard *SyncBuffer) {
	heard = &SyncBuffer{}
	w.Fake.Command("think", func(ctx context.Context, call enginetest.Exec) int {
		Must(fmt.Fprintf(heard, "%s;", call.Stdin))
		if tasks.Sleep(ctx, d) == nil {
			Must(call.Stdout.Write(call.Stdin))
		}
		return 0
	})
	return heard
}

// Tell is `drover send`.
func (w *World) Tell(name, text string) (api.Operation, error) {
	return w.Messages.Send(Admin, name, text, false)
}
