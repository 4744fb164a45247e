package doctor

import (
	"context"
	"errors"
	"fmt"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/internal/engine"
	"github.com/drover/drover/supervisor/internal/ops"
)

func (x *exam) checkDisk(ctx context.Context, result *api.AgentCheckup) {
	var err error
	result.CheckpointBytes, err = x.data.BytesOnDisk(x.e.Spec.Name)
	var toGoBack int64
	counted := map[string]bool{}
	for _, revision := range x.e.Revisions() {
		if counted[revision.Image] {
			continue
		}
		counted[revision.Image] = true
		bytes, failure := x.engine.ImageSize(ctx, revision.Image)
		if errors.Is(failure, engine.ErrNotFound) {
			continue
		}
		if result.ImageBytes, err = result.ImageBytes+bytes, errors.Join(err, failure); revision != x.e.Good {
			toGoBack += bytes
		}
		x.mu.Lock()
		x.images[revision.Image] = bytes
		x.mu.Unlock()
	}
	text := fmt.Sprintf("its checkpoints take %s, and its image %s", size(result.CheckpointBytes), size(result.ImageBytes-toGoBack))
	switch {
	case err != nil:
		x.say(api.TopicDisk, api.LevelUnknown, "what it takes is not known: %v", ops.WithoutEngineText(ops.ErrorOf(err)))
	case toGoBack > 0:
		x.say(api.TopicDisk, api.LevelNote, "%s; up to %s more is kept for a rollback", text, size(toGoBack))
	default:
		x.say(api.TopicDisk, api.LevelNote, "%s", text)
	}
}

func (r *round) checkHost(c *api.Checkup) {
	var host findings
	r.checkHostDisk(c, &host)
	if r.NextUpgrade == nil {
		host.say(api.TopicSchedule, api.LevelGap, "nothing is upgraded by itself; start the server with `--upgrade-schedule '0 4 * * *'`")
	}
	switch b := r.Backup; {
	case b.Error != "":
		host.say(api.TopicBackup, api.LevelGap, "the last scheduled one failed; `drover status` says why")
	case b.LastWhole == nil:
		host.say(api.TopicBackup, api.LevelGap, "drover has made none with data, and checkpoints do not outlive this host; run `drover backup --data FILE`")
	case b.Next == nil:
		host.say(api.TopicBackup, api.LevelGap, "the last is from %s, and none is scheduled; start the server with --backup-schedule and --backup-command",
			b.LastWhole.UTC().Format("2006-01-02 15:04 MST"))
	default:
		host.say(api.TopicBackup, api.LevelOK, "on a schedule; the last is from %s", b.LastWhole.UTC().Format("2006-01-02 15:04 MST"))
	}
	c.Host = host
}

func (r *round) checkHostDisk(c *api.Checkup, host *findings) {
	var ofRemoved int64
	removed, known := r.data.OfRemoved(), true
	for _, name := range removed {
		bytes, err := r.data.BytesOnDisk(name)
		ofRemoved, known = ofRemoved+bytes, known && err == nil
	}
	c.CheckpointBytes = ofRemoved
	for _, agent := range c.Agents {
		c.CheckpointBytes += agent.CheckpointBytes
		for _, f := range agent.Findings {
			known = known && (f.Topic != api.TopicDisk || f.Level != api.LevelUnknown)
		}
	}
	for _, bytes := range r.images {
		c.ImageBytes += bytes
	}
	if !known {
		host.say(api.TopicDisk, api.LevelUnknown, "some checkpoints or images cannot be read, so their total is not known")
		return
	}
	host.say(api.TopicDisk, api.LevelNote, "checkpoints take %s in %s, and the agents' images up to %s", size(c.CheckpointBytes), r.data.Dir, size(c.ImageBytes))
	if removed != nil {
		host.say(api.TopicDisk, api.LevelNote, "%s of that was left by removed agents (%s); `drover checkpoint rm` frees it", size(ofRemoved), and(removed))
	}
}
