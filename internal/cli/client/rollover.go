package client

import (
	"github.com/drover/drover/internal/api"
)

// AwaitsApproval reports whether a rollover needs an operator's approval and does not have it yet.
func AwaitsApproval(op api.Operation) bool {
	return op.Result.Roll != nil && op.Result.NeedsApproval && op.Result.ApprovedBy == ""
}

// WantsHandover reports whether a confirm was refused because the handover is missing, empty or stale.
func WantsHandover(err error) bool {
	code := api.CodeOf(err)
	return code == api.HandoverMissing || code == api.HandoverEmpty || code == api.HandoverStale
}
