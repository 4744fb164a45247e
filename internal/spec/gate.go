package spec

import (
	"cmp"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"time"
)

// defaultProbation is how long a new image is watched while `probation` is unset.
const defaultProbation = 10 * time.Minute

// Probation is how long a new revision is watched after its gate.
func (s Spec) Probation() time.Duration {
	if s.Settings.Probation == 0 && s.Allows("probation") {
		return defaultProbation
	}
	return time.Duration(s.Settings.Probation)
}

func (p *parser) checkFailOn(patterns []string) {
	for _, pattern := range patterns {
		if compiled, err := regexp.Compile(pattern); err != nil {
			p.refuse(SettingsKey+".fail_on", "%v; write \\ before a character that stands for itself", err)
		} else if compiled.MatchString("") {
			p.refuse(SettingsKey+".fail_on", "%q matches an empty line, so no release could pass", pattern)
		}
	}
}

func isOwnURL(address string) bool {
	u, err := url.Parse(address)
	if err != nil {
		return false
	}
	_, err = strconv.ParseUint(cmp.Or(u.Port(), "80"), 10, 16)
	return err == nil && u.User == nil && (u.Scheme == "http" || u.Scheme == "https") && slices.Contains([]string{"localhost", "127.0.0.1", "::1"}, u.Hostname())
}
