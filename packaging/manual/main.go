// Command manual writes drover's manual pages and shell completions into the folder that it is given.
package main

import (
	"errors"
	"log"
	"os"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/cobra/doc"

	"github.com/drover/drover/internal/cli"
)

func main() {
	if len(os.Args) != 2 {
		log.Fatal("usage: manual FOLDER")
	}
	if err := os.Chdir(os.Args[1]); err != nil {
		log.Fatal(err)
	}
	root := cli.Command()
	root.DisableAutoGenTag = true
	escape(root)
	if err := errors.Join(
		os.MkdirAll("man", 0o755),
		doc.GenManTree(root, &doc.GenManHeader{Source: "drover", Manual: "drover manual"}, "man"),
		os.MkdirAll("completions", 0o755),
		root.GenBashCompletionFileV2("completions/drover.bash", true),
		root.GenZshCompletionFile("completions/_drover"),
		root.GenFishCompletionFile("completions/drover.fish", true),
	); err != nil {
		log.Fatal(err)
	}
}

// escape keeps a placeholder such as <FLAG> in the pages, which are made from help read as Markdown.
func escape(cmd *cobra.Command) {
	cmd.Long = strings.ReplaceAll(cmd.Long, "<", `\<`)
	for _, sub := range cmd.Commands() {
		escape(sub)
	}
}
