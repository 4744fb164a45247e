package engine_test

import (
	"strings"
	"testing"

	"github.com/docker/docker/api/types/container"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/internal/engine"
)

func TestDroverFindsItsOwnContainer(t *testing.T) {
	summary := func(digit, network string, targets ...string) (c container.Summary) {
		c.ID, c.HostConfig.NetworkMode = strings.Repeat(digit, 64), network
		for _, target := range targets {
			c.Mounts = append(c.Mounts, container.MountPoint{Destination: target})
		}
		return c
	}
	own, vpn := summary("a", "bridge", "/my data"), summary("a", "bridge", "/var/lib/vpn")
	joiner, stranger := summary("b", "container:"+own.ID, "/my data"), summary("c", "bridge", "/my data")
	inside := "61 52 8:1 /var/lib/docker/containers/" + own.ID + "/hostname /etc/hostname rw - ext4 /dev/sda1 rw\n" +
		`62 52 8:1 /var/lib/docker/volumes/data/_data /my\040data rw - ext4 /dev/sda1 rw` + "\n"

	for _, c := range []struct {
		name, mountinfo string
		running         []container.Summary
		want            string
	}{
		{"on the host", "22 1 8:1 / / rw - ext4 /dev/sda1 rw\n", []container.Summary{own}, ""},
		{"in a container", inside, []container.Summary{stranger, joiner, own}, own.ID},
		{"on another container's network", inside, []container.Summary{stranger, vpn, joiner}, joiner.ID},
		{"in another engine's container", inside, []container.Summary{stranger}, ""},
	} {
		if got := engine.PickSelf(c.mountinfo, c.running).ID; got != c.want {
			t.Errorf("%s: got %q", c.name, got)
		}
	}
}

func TestAFolderIsMappedThroughTheDeepestMount(t *testing.T) {
	mounts := []container.MountPoint{{Destination: "/data/drover", Source: "/volume"}, {Destination: "/data", Source: "/srv"}}
	for dir, want := range map[string]string{"/data/drover": "/volume", "/data/drover/agent": "/volume/agent", "/data/drover2": "/srv/drover2"} {
		if got, err := engine.ThroughMounts(mounts, dir); got != want {
			t.Errorf("%s: got %q, %v", dir, got, err)
		}
	}
	_, err := engine.ThroughMounts(mounts, "/database")
	failWith(t, err, api.Invalid, "/database", "mount a volume")
}
