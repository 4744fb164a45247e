package compose

import (
	"bytes"
	"errors"
	"fmt"
	"regexp"
	"strings"

	"github.com/compose-spec/compose-go/v2/cli"
	"github.com/compose-spec/compose-go/v2/dotenv"
	"github.com/compose-spec/compose-go/v2/types"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/internal/spec"
)

// quotedText is where the library's errors go on to quote a file of variables, which may hold keys and passwords.
var quotedText = regexp.MustCompile(`(?s)(unterminated quoted value|in variable name|Invalid template).*`)

// withDotEnv adds the variables of the project's .env files to those that are not set yet.
func (d *disk) withDotEnv(o *cli.ProjectOptions) error {
	vars := types.Mapping{}
	for _, path := range o.EnvFiles {
		if err := d.readVariables(path, "", vars, o.Environment.Resolve); err != nil {
			return err
		}
	}
	o.Environment.Merge(vars)
	return nil
}

// readVariables adds a file's variables to vars. Its values may refer to those of lookup, and then of vars.
func (d *disk) readVariables(path, format string, vars types.Mapping, lookup func(string) (string, bool)) error {
	text, err := d.readText(path)
	if err != nil {
		return err
	}
	if bytes.Count(text, []byte("\n")) > spec.MaxEntries {
		return fmt.Errorf("%s: it is over the limit of %d lines", path, spec.MaxEntries)
	}
	odd := oddVariables(path, string(text))
	d.warnings = append(d.warnings, odd...)
	if format == "raw" {
		readRaw(string(text), vars, lookup)
		return nil
	}
	if err := checkVariables(string(text)); err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	expanded := 0 // a few lines such as B=$A$A would otherwise fill the memory
	err = dotenv.ParseWithFormat(bytes.NewReader(text), path, vars, func(name string) (string, bool) {
		value, set := lookup(name)
		if expanded += max(len(value), len(vars[name])); expanded > api.MaxApplyBody {
			return "", true
		}
		return value, set
	}, format)
	if expanded > api.MaxApplyBody {
		return fmt.Errorf("%s: %w", path, errTooLarge)
	}
	if err != nil {
		return errors.New(strings.Join(append([]string{quotedText.ReplaceAllString(err.Error(), "$1")}, odd[:min(len(odd), 1)]...), "; "))
	}
	return nil
}

// readRaw takes each value as it stands, quotes and dollars included, as `docker run --env-file` does.
func readRaw(text string, vars types.Mapping, lookup dotenv.LookupFn) {
	for line := range strings.SplitSeq(text, "\n") {
		name, value, set := strings.Cut(strings.TrimLeft(line, " \t"), "=")
		if !set {
			value, set = lookup(name)
		}
		if set && !strings.HasPrefix(name, "#") {
			vars[name] = value
		}
	}
}
