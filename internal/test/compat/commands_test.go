package compat

import (
	"testing"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/drover/drover/internal/cli"
)

func TestEveryReleasedCommandAndFlagStillExists(t *testing.T) {
	root := cli.Command()
	root.InitDefaultHelpCmd()
	root.InitDefaultCompletionCmd()
	root.InitDefaultVersionFlag()
	facts := commandFacts("", root)
	againstEachRelease(t, "commands.txt", asFile(facts), func(released string) []string { return missing(released, facts) })
}

// commandFacts lists every way to spell a command, those below it, and their flags.
func commandFacts(parent string, cmd *cobra.Command) (facts []string) {
	for _, name := range append([]string{cmd.Name()}, cmd.Aliases...) {
		path := parent + name
		facts = append(facts, path)
		addFlag := func(flag *pflag.Flag) {
			value := ""
			if flag.NoOptDefVal == "" {
				value = " VALUE"
			}
			facts = append(facts, path+" --"+flag.Name+value)
			if flag.Shorthand != "" {
				facts = append(facts, path+" -"+flag.Shorthand+" is --"+flag.Name)
			}
		}
		cmd.LocalFlags().VisitAll(addFlag)
		cmd.InheritedFlags().VisitAll(addFlag)
		for _, sub := range cmd.Commands() {
			facts = append(facts, commandFacts(path+" ", sub)...)
		}
	}
	return facts
}

func TestTheCommandCheckTellsABreakFromAnAddition(t *testing.T) {
	tree := func(change func(ps *cobra.Command)) []string {
		root, ps := &cobra.Command{Use: "drover"}, &cobra.Command{Use: "ps"}
		ps.Flags().BoolP("all", "a", false, "")
		root.AddCommand(ps)
		change(ps)
		return commandFacts("", root)
	}
	released := asFile(tree(func(*cobra.Command) {}))
	for name, c := range map[string]struct {
		change  func(ps *cobra.Command)
		problem string
	}{
		"a new flag":                   {func(ps *cobra.Command) { ps.Flags().Bool("wide", false, "") }, ""},
		"a rename that keeps an alias": {func(ps *cobra.Command) { ps.Use, ps.Aliases = "list", []string{"ps"} }, ""},
		"a rename":                     {func(ps *cobra.Command) { ps.Use = "list" }, "drover ps"},
		"a lost flag":                  {func(ps *cobra.Command) { ps.ResetFlags() }, "drover ps --all"},
		"a lost letter":                {func(ps *cobra.Command) { ps.Flag("all").Shorthand = "" }, "drover ps -a"},
		"a switch that needs a value":  {func(ps *cobra.Command) { ps.Flag("all").NoOptDefVal = "" }, "drover ps --all"},
	} {
		t.Run(name, func(t *testing.T) { wantProblem(t, missing(released, tree(c.change)), c.problem) })
	}
}
