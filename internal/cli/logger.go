package cli

import (
	"fmt"
	"os"
	"time"

	"github.com/rs/zerolog"
)

func (a *app) logger(level, format string) (zerolog.Logger, error) {
	least, err := zerolog.ParseLevel(level)
	if err != nil || least == zerolog.NoLevel {
		return zerolog.Nop(), usagef("--log-level: %q is not debug, info, warn or error", level)
	}
	out := a.stderr.raw
	switch {
	case format == "console", format == "auto" && isTerminal(out):
		out = zerolog.ConsoleWriter{
			Out:           out,
			TimeFormat:    time.TimeOnly,
			NoColor:       !isTerminal(out) || os.Getenv("NO_COLOR") != "",
			FormatMessage: func(message any) string { return oneLine(fmt.Sprint(message)) }, // fields are quoted already
		}
	case format != "json" && format != "auto":
		return zerolog.Nop(), usagef("--log-format: %q is not json, console or auto", format)
	}
	return zerolog.New(zerolog.SyncWriter(out)).Level(least).With().Timestamp().Logger(), nil
}
