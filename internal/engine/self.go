package engine

import (
	"context"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/docker/docker/api/types/container"
	"github.com/docker/docker/client"

	"github.com/drover/drover/internal/api"
)

// The engine mounts /etc/hostname from a folder that is named for the container. Unlike the cgroup's
// path or the host name itself, that holds under cgroup v2 and with a `hostname` key.
var hostnameMount = regexp.MustCompile(`/([0-9a-f]{64})/(?:userdata/)?hostname /etc/hostname `)

// findSelf returns the container that this process runs in, or a zero value if it is none of this engine's.
func findSelf(ctx context.Context, cli *client.Client) (container.Summary, error) {
	mountinfo, err := os.ReadFile("/proc/self/mountinfo")
	if err != nil || !hostnameMount.Match(mountinfo) {
		return container.Summary{}, nil
	}
	running, err := cli.ContainerList(ctx, container.ListOptions{})
	self := pickSelf(string(mountinfo), running)
	if err != nil || self.ID == "" {
		return self, err
	}
	whole, err := cli.ContainerInspect(ctx, self.ID) // a listing leaves out where an anonymous volume is
	self.Mounts = whole.Mounts
	return self, err
}

// pickSelf chooses by mounts, since containers that share a network also share /etc/hostname.
func pickSelf(mountinfo string, running []container.Summary) (self container.Summary) {
	match := hostnameMount.FindStringSubmatch(mountinfo)
	if match == nil {
		return self
	}
	best := -1
	for _, c := range running {
		if c.ID != match[1] && c.HostConfig.NetworkMode != "container:"+match[1] {
			continue
		}
		shared := slices.DeleteFunc(slices.Clone(c.Mounts), func(m container.MountPoint) bool {
			return !strings.Contains(mountinfo, " "+strings.ReplaceAll(m.Destination, " ", `\040`)+" ")
		})
		if len(shared) > best || len(shared) == best && c.ID == match[1] {
			self, best = c, len(shared)
		}
	}
	return self
}

// hostPath returns the path by which the engine knows a folder that drover sees as dir.
func (d *Docker) hostPath(ctx context.Context, dir string) (string, error) {
	s, err := d.current(ctx)
	if err != nil {
		return "", err
	}
	if dir, err = filepath.Abs(dir); err != nil || s.info.Self == "" {
		return dir, err
	}
	return throughMounts(s.mounts, dir)
}

func throughMounts(mounts []container.MountPoint, dir string) (string, error) {
	var deepest container.MountPoint
	for _, m := range mounts {
		if within(dir, m.Destination) && len(m.Destination) > len(deepest.Destination) {
			deepest = m
		}
	}
	if deepest.Source == "" {
		return "", api.Errorf(api.Invalid,
			"drover runs in a container and %s is not on a volume, so other containers cannot share it: mount a volume on it, or on a folder above it", dir)
	}
	return filepath.Join(deepest.Source, strings.TrimPrefix(dir, deepest.Destination)), nil
}

// within reports whether path is dir or lies below it.
func within(path, dir string) bool {
	return strings.HasPrefix(path+"/", strings.TrimSuffix(dir, "/")+"/")
}
