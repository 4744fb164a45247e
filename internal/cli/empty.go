package cli

import (
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

// An empty value usually comes from a shell variable that is not set, or from a $(command) that failed. Where the
// default is wider than any value, such as the admin's token or every project, empty must not mean the default.

var narrowingFlags = []string{"data-dir", "role", "project", "path", "env-file", "file"}

func refuseEmptyFlags(cmd *cobra.Command) error {
	for _, name := range narrowingFlags {
		flag := cmd.Flags().Lookup(name)
		if flag == nil || !flag.Changed {
			continue
		}
		values := []string{flag.Value.String()}
		if list, ok := flag.Value.(pflag.SliceValue); ok {
			values = list.GetSlice()
		}
		if len(values) == 0 || slices.Contains(values, "") {
			return usagef("--%s is empty: give it a value, or leave it out", name)
		}
	}
	return nil
}

func (a *app) refuseEmptyVariables(names ...string) error {
	for _, name := range names {
		if value, set := a.lookupEnv(name); set && strings.TrimSpace(value) == "" {
			return usagef("%s is set but empty, as after a command that failed: give it a value, or unset it", name)
		}
	}
	return nil
}
