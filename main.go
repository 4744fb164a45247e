// Drover supervises AI-agent containers on one Docker host.
package main

import (
	"context"
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"github.com/drover/drover/internal/cli"
)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop) // a second signal ends the process at once

	err := cli.Run(ctx, os.Args[1:])
	if message := cli.Explain(err); message != "" {
		fmt.Fprintln(os.Stderr, "drover:", message)
	}
	os.Exit(cli.ExitCode(err))
}
