package cli

import (
	"cmp"
	"runtime"
	"runtime/debug"

	"github.com/spf13/cobra"
)

// A release sets these with -ldflags -X. Any other build takes them from what Go recorded.
var version, commit string

type build struct {
	Version string `json:"version"`
	Commit  string `json:"commit,omitempty"`
}

func buildInfo() build {
	b := build{Version: version, Commit: commit}
	if info, ok := debug.ReadBuildInfo(); ok {
		b.Version = cmp.Or(b.Version, info.Main.Version)
		for _, setting := range info.Settings {
			if setting.Key == "vcs.revision" {
				b.Commit = cmp.Or(b.Commit, setting.Value)
			}
		}
	}
	b.Version = cmp.Or(b.Version, "(devel)")
	return b
}

func (b build) String() string {
	if b.Commit == "" {
		return b.Version
	}
	return b.Version + ", commit " + b.Commit
}

func versionCommand(a *app) *cobra.Command {
	return &cobra.Command{
		Use:   "version",
		Short: "Print this binary's version and commit",
		Args:  takes(0, 0),
		RunE: func(*cobra.Command, []string) error {
			b := buildInfo()
			return a.print(b, func() { a.printf("drover %s, %s %s/%s", b, runtime.Version(), runtime.GOOS, runtime.GOARCH) })
		},
	}
}
