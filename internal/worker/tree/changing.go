package tree

import (
	"context"
	"path"
	"regexp"
	"time"
)

// logName matches a log or a folder of logs. It leaves out "000012.log", in which LevelDB and its kin keep data.
var logName = regexp.MustCompile(`(?i)^\.?logs?$|\D.*\.(log|out|err)([.-][\d.-]+)?(\.gz)?$`)

// IsLog reports whether a file or folder is named as logs are.
func IsLog(name string) bool { return logName.MatchString(path.Base(name)) }

// ChangedSince reports whether a file in the mounts, logs aside, has changed since that time.
func (c *Client) ChangedSince(ctx context.Context, mounts []Mount, since time.Time, progress func(Progress)) (bool, error) {
	r, err := c.call(ctx, request{Verb: verbChangedSince, Mounts: mounts, Since: since}, progress, nil)
	return !r.Time.IsZero(), err
}
