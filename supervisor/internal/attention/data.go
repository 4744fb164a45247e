package attention

import "github.com/drover/drover/internal/api"

// DataEmptied is a mount that was empty at the newest checkpoint, and was not at lastCopy.
func DataEmptied(agent, path, lastCopy string) api.Attention {
	return say(api.AttentionDataEmptied, "", "its data at %s is gone, as when a volume is lost or a disk is not mounted. "+
		"`drover checkpoint restore %s %s` brings it back. If it was meant to go, `drover checkpoint create %[2]s` says so", path, agent, lastCopy)
}
