package cli

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/drover/drover/internal/api"
)

// roll takes a rollover one step on at the end of a turn: it opens one if the context is full, and
// confirms one that is pending, whoever opened it. It returns a block to have the handover written.
// The server holds all of the state, so nothing is lost when a hook is cut off.
func (h *claudeHook) roll(ctx context.Context) error {
	rolls, err := h.c.Operations(ctx, api.OperationQuery{Agent: h.agent, Kind: api.KindRollover})
	if err != nil {
		return err
	}
	var op api.Operation
	for _, roll := range rolls.Items {
		switch {
		case roll.State == api.OpQueued || roll.State == api.OpRunning:
			return nil
		case roll.State == api.OpPending && !served(roll, rolls.Items) && (op.ID == "" || awaitsApproval(op)):
			op = roll
		}
	}
	opened := op.ID == ""
	if opened {
		if h.rollAt <= 0 {
			return nil
		}
		tokens, err := contextTokens(h.event.Transcript)
		if err != nil {
			return fmt.Errorf("not rolling over, since the size of the context is not known: %w", err)
		} else if tokens < h.rollAt {
			return nil
		}
		if op, err = h.c.OpenRollover(ctx, h.agent, fmt.Sprintf("the context holds %d tokens", tokens)); err != nil {
			return err
		}
	}
	if awaitsApproval(op) {
		return nil // a handover that was written now might be stale by then
	}
	if !opened {
		if _, err = h.c.Confirm(ctx, op.ID); !wantsHandover(err) {
			return err
		}
	}
	if h.event.StopHookActive {
		return err // one request a turn, or a model that cannot write the file would never stop
	}
	return h.askForHandover(op)
}

// served reports whether another roll has succeeded since a request was opened. To confirm that request
// would reset the fresh agent with its predecessor's handover.
func served(request api.Operation, rolls []api.Operation) bool {
	return slices.ContainsFunc(rolls, func(roll api.Operation) bool {
		return roll.State == api.OpSucceeded && roll.FinishedAt != nil && roll.FinishedAt.After(request.CreatedAt)
	})
}

func (h *claudeHook) askForHandover(op api.Operation) block {
	request := fmt.Sprintf("A fresh copy of you is about to take over, with none of this conversation. "+
		"Write all that it needs to carry on to %s now: the goal, what is done, what is left and where things are. "+
		"Then end your turn. You need not confirm rollover %s yourself: that is done for you.", op.Result.Handover, op.ID)
	if h.getenv("DROVER_MESSAGE") != "" {
		request += " End with your answer to the last message once more, since its sender sees only your last words."
	}
	if own, _, _ := strings.Cut(op.Result.Request, api.RollSteps); own != "" { // those steps are the hook's to take
		request = own + "\n\n" + request
	}
	return block(request)
}
