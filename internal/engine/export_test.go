package engine

import "time"

// For tests in engine_test, which cannot live in this package because enginetest imports it.
var (
	AskHelper     = askHelper
	PickSelf      = pickSelf
	ThroughMounts = throughMounts
	UsageOf       = usageOf
	SocketHost    = func(paths ...string) string { return socketEndpoint(paths).host }
)

func (d *Docker) SetPullStall(stall time.Duration) { d.pullStall = stall }
