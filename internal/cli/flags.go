package cli

import (
	"errors"
	"strconv"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/internal/spec"
)

// operationFlags adds the flags of a command that starts an operation.
func (a *app) operationFlags(cmd *cobra.Command) {
	cmd.Flags().BoolVarP(&a.detach, "detach", "d", false, "print the operation's ID and return without waiting")
}

// runFlags adds the flags that every fleet run takes.
func runFlags(cmd *cobra.Command, opts *api.RunOptions) {
	flags := cmd.Flags()
	flags.IntVar(&opts.Parallel, "parallel", 0, "how many agents may be down at the same time (default 4)")
	flags.BoolVar(&opts.KeepGoing, "keep-going", false, "carry on with the other agents after one has failed")
	flags.BoolVar(&opts.Force, "force", false, forceHelp)
	flags.BoolVar(&opts.Retry, "retry", false, retryHelp)
	flags.BoolVar(&opts.NoCheckpoint, "no-checkpoint", false, noCheckpointHelp)
	flags.BoolVar(&opts.DryRun, "dry-run", false, "print the plan and change nothing")
}

const (
	projectHelp      = "all agents of the Compose project with this `name`"
	onlyProjectHelp  = "only the agents of the Compose project with this `name`"
	forceHelp        = "do not wait for a busy agent; its task is cut off"
	retryHelp        = "try an image or spec again that failed or was rolled back before"
	ownNameHelp      = "Inside an agent, leave NAME out to mean that agent."
	sinceHelp        = "this time: 2026-01-02T15:04:05Z, or 10m for ten minutes ago"
	noCheckpointHelp = "do not save a checkpoint before replacing a container"
)

// readNumbersPlainly has a command's flags refuse a number that can be read in two ways.
// By itself, the flag library takes 010 for 8.
func readNumbersPlainly(cmd *cobra.Command) {
	cmd.Flags().VisitAll(func(flag *pflag.Flag) {
		if kind := flag.Value.Type(); kind == "int" || kind == "duration" {
			flag.Value = plainNumber{flag.Value}
			if flag.DefValue == "0s" {
				flag.DefValue = "0" // which the help leaves out
			}
		}
	})
}

type plainNumber struct{ pflag.Value }

func (n plainNumber) Set(text string) error {
	if doubt := spec.DoubtAbout(text); doubt != "" {
		return errors.New(doubt)
	}
	err := n.Value.Set(text)
	if _, notANumber := errors.AsType[*strconv.NumError](err); notANumber {
		return errors.New("write a whole number in digits, such as 1500")
	}
	return err
}

// ttlFlag is a lease's time to live. It is checked here because the API takes zero to mean its default.
type ttlFlag api.Duration

func (t *ttlFlag) Type() string { return "duration" }

func (t *ttlFlag) String() string {
	if *t == 0 {
		return "0"
	}
	return time.Duration(*t).String()
}

func (t *ttlFlag) Set(text string) error {
	d, err := time.ParseDuration(text)
	if err != nil || d < api.MinTTL || d > api.MaxTTL {
		return errors.New("a TTL is a duration from 100ms to 24h, such as 30s")
	}
	*t = ttlFlag(d)
	return nil
}

// sinceFlag is a time, given in RFC 3339 or as a duration before now.
type sinceFlag time.Time

func (s *sinceFlag) Type() string   { return "time" }
func (s *sinceFlag) String() string { return "" }

func (s *sinceFlag) Set(text string) error {
	t, err := time.Parse(time.RFC3339, text)
	if d, notDuration := time.ParseDuration(text); notDuration == nil {
		t = time.Now().Add(-d)
	} else if err != nil {
		return errors.New("write a duration such as 10m, or a time such as 2026-01-02T15:04:05Z")
	}
	*s = sinceFlag(t)
	return nil
}
