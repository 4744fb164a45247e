package claude

import (
	"context"
	"fmt"
	"strings"

	"github.com/drover/drover/internal/api"
)

const alertPrefix = "Claude Code cannot work: "

// needsPerson holds the classes of error that waiting does not cure, with what to do about each.
var needsPerson = map[string]struct{ what, next string }{
	"authentication_failed":  {"its login has failed", "Sign it in again."},
	"oauth_org_not_allowed":  {"its login's organisation is not allowed", "Sign it in to another, or give it an API key."},
	"account_on_hold":        {"its account is on hold", "See the account's page."},
	"verification_required":  {"its account must be verified", "See the account's page."},
	"cloud_credential_error": {"its cloud provider's credentials have failed", "Renew them."},
	"billing_error":          {"its account cannot be billed", "Check the plan or the credit."},
	"model_not_found":        {"its model does not exist, or is not open to its account", "Choose another."},
}

func (h *Hook) raiseAlert(ctx context.Context) error {
	class, _ := h.Event.Error.(string)
	need, found := needsPerson[class]
	if !found {
		return nil
	}
	return h.Client.Alert(ctx, h.Agent, fmt.Sprintf("%s%s (%s). %s", alertPrefix, need.what, class, need.next))
}

// withdrawAlert clears an alert that raiseAlert made, now that a turn has succeeded.
func (h *Hook) withdrawAlert(ctx context.Context) error {
	agent, err := h.Client.Agent(ctx, h.Agent)
	if need := agent.Attention; need != nil && need.Code == api.AttentionAlert && strings.Contains(need.Message, alertPrefix) {
		return h.Client.ClearAlert(ctx, h.Agent)
	}
	return err
}
