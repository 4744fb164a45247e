package claude

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/internal/cli/client"
)

// roll takes a rollover one step on at the end of a turn: it opens one if the context is full, and
// confirms one that is pending, whoever opened it. It returns a Block to have the handover written.
func (h *Hook) roll(ctx context.Context) (confirmed bool, err error) {
	rolls, err := h.Client.Operations(ctx, api.OperationQuery{Agent: h.Agent, Kind: api.KindRollover})
	if err != nil {
		return false, err
	}
	var op api.Operation
	for _, roll := range rolls.Items {
		switch {
		case roll.State == api.OpQueued || roll.State == api.OpRunning:
			return true, nil
		case roll.State == api.OpPending && !superseded(roll, rolls.Items) && (op.ID == "" || client.AwaitsApproval(op)):
			op = roll
		}
	}
	opened := op.ID == ""
	if opened {
		if h.RollAt <= 0 {
			return false, nil
		}
		tokens, err := contextTokens(h.Event.Transcript)
		if err != nil {
			return false, fmt.Errorf("not rolling over, since the size of the context is not known: %w", err)
		} else if tokens < h.RollAt {
			return false, nil
		}
		if op, err = h.Client.OpenRollover(ctx, h.Agent, fmt.Sprintf("the context holds %d tokens", tokens)); err != nil {
			return false, err
		}
	}
	if client.AwaitsApproval(op) {
		return false, nil // a handover that was written now might be stale by then
	}
	if !opened {
		if _, err = h.Client.Confirm(ctx, op.ID); !client.WantsHandover(err) {
			return err == nil, err
		}
	}
	// It asks once in a turn, or a model that cannot write the file would never stop.
	if h.Event.StopHookActive && h.note(asked).says(op.ID) {
		return false, err
	}
	if err := h.note(asked).write(op.ID); err != nil && h.Event.StopHookActive && !opened {
		return false, fmt.Errorf("not asking for the handover until the next turn, since it may have been asked for already: %w", err)
	}
	return false, h.askForHandover(op)
}

// superseded reports whether another roll has succeeded since a request was opened. To confirm that request
// would reset the fresh agent with its predecessor's handover.
func superseded(request api.Operation, rolls []api.Operation) bool {
	return slices.ContainsFunc(rolls, func(roll api.Operation) bool {
		return roll.State == api.OpSucceeded && roll.FinishedAt != nil && roll.FinishedAt.After(request.CreatedAt)
	})
}

func (h *Hook) askForHandover(op api.Operation) Block {
	request := fmt.Sprintf("A fresh copy of you is about to take over, with none of this conversation. "+
		"Write all that it needs to carry on to %s now: the goal, what is done, what is left and where things are. "+
		"Then end your turn. You need not confirm rollover %s yourself: that is done for you.", op.Result.Handover, op.ID)
	if len(h.Event.BackgroundTasks) > 0 {
		request += " Your background commands may not outlive you, so say which it should start again."
	}
	if h.Parent.Message != "" {
		request += " End with your answer to the last message once more, since its sender sees only your last words."
	}
	if own, _, _ := strings.Cut(op.Result.Request, api.RollSteps); own != "" { // those steps are the hook's to take
		request = own + "\n\n" + request
	}
	return Block(request)
}
