package sim

import (
	"context"
	"fmt"
	"strings"

	"github.com/drover/drover/internal/api"
)

const BootstrapText = "Carry on.\n\n" + HandoverText

func RollsOver(members ...string) string {
	return RolloverSetting(append(members, `"bootstrap": "Carry on."`)...)
}

// Collect is `drover bootstrap`.
func (w *World) Collect(name string) string {
	w.T.Helper()
	text, _, err := w.Rollovers.Bootstrap(w.T.Context(), w.Self(name))
	if err != nil {
		w.T.Fatal(err)
	}
	return text
}

const (
	HandoverFile = "/data/HANDOVER.md"
	HandoverText = "half of $(the report) is done"
)

// RolloverSetting is the x-drover key of that name.
func RolloverSetting(members ...string) string {
	return `"rollover": {` + strings.Join(append(members, fmt.Sprintf(`"handover": %q`, HandoverFile)), ", ") + `}`
}

// Roller is a service whose bootstrap is delivered by a command.
func Roller(name string, members ...string) string {
	return Service(name, XDrover(RolloverSetting(append(members, `"prompt": ["/agent", "cat"]`)...)))
}

// OpenRoll is an agent that opens a request and writes its handover.
func (w *World) OpenRoll(name string) api.Operation {
	op := Must(w.Rollovers.Open(w.Self(name), name, "context full"))
	w.Fake.WriteFile(name, HandoverFile, HandoverText)
	return op
}

func (w *World) Confirm(op api.Operation) (api.Operation, error) {
	return w.Rollovers.Confirm(context.Background(), w.Self(op.Agent), op.ID)
}

func (w *World) RollOver(name string) (api.Operation, error) { return w.Confirm(w.OpenRoll(name)) }
