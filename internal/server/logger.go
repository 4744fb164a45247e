package server

import (
	"fmt"
	"io"
	"os"
	"time"

	"github.com/rs/zerolog"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/internal/cli/terminal"
)

// NewLogger returns the process log, for the values of --log-level and --log-format.
func NewLogger(out io.Writer, level, format string) (zerolog.Logger, error) {
	least, err := zerolog.ParseLevel(level)
	if err != nil || least == zerolog.NoLevel {
		return zerolog.Nop(), api.Errorf(api.Invalid, "--log-level: %q is not debug, info, warn or error", level)
	}
	switch {
	case format == "console", format == "auto" && terminal.Is(out):
		out = zerolog.ConsoleWriter{
			Out:           out,
			TimeFormat:    time.TimeOnly,
			NoColor:       !terminal.Is(out) || os.Getenv("NO_COLOR") != "",
			FormatMessage: func(message any) string { return terminal.OneLine(fmt.Sprint(message)) }, // fields are quoted already
		}
	case format != "json" && format != "auto":
		return zerolog.Nop(), api.Errorf(api.Invalid, "--log-format: %q is not json, console or auto", format)
	}
	return zerolog.New(zerolog.SyncWriter(out)).Level(least).With().Timestamp().Logger(), nil
}
